#include "runner/foreign_code.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace jaxkernels::runner {
namespace {

constexpr struct {
  int number;
  const char* name;
} kFatalSignals[] = {{SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"}, {SIGABRT, "SIGABRT"},
                     {SIGILL, "SIGILL"},   {SIGFPE, "SIGFPE"}, {SIGTRAP, "SIGTRAP"}};

char current_activity[8192];
const char* current_suspicion;
char signal_stack[1 << 16];  // The fault may be an overflow of the usual one.

void Print(const char* text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text, std::strlen(text));
}

void Report(int number) {
  const bool out_of_memory = errno == ENOMEM || MemoryIsShort();
  Print("jaxkernels-run: stopped by ");
  for (const auto& signal : kFatalSignals) {
    if (signal.number == number) Print(signal.name);
  }
  Print(" while ");
  Print(current_activity);
  Print(out_of_memory ? kMemoryAdvice : current_suspicion);
  Print("\n");
  _exit(1);
}

void Handle(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK;
  for (const auto& signal : kFatalSignals) sigaction(signal.number, &action, nullptr);
}

}  // namespace

bool MemoryIsShort() {
  constexpr size_t kBytes = size_t{256} << 20;  // More than a plugin or a thread's heap maps.
  void* room = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room != MAP_FAILED) munmap(room, kBytes);
  return room == MAP_FAILED;
}

ForeignCode::ForeignCode(const std::string& activity, const char* suspicion) {
  current_suspicion = suspicion;
  std::snprintf(current_activity, sizeof current_activity, "%s", activity.c_str());
  stack_t stack = {};
  stack.ss_sp = signal_stack;
  stack.ss_size = sizeof signal_stack;
  sigaltstack(&stack, nullptr);
  Handle(Report);
}

ForeignCode::~ForeignCode() { Handle(SIG_DFL); }

}  // namespace jaxkernels::runner
