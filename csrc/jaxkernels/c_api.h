/* The table of targets that every jaxkernels kernel library exports. */
#ifndef JAXKERNELS_C_API_H_
#define JAXKERNELS_C_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes when the layout of the structs below does. */
#define JAXKERNELS_ABI_VERSION 1

typedef struct {
  const char* name;       /* The custom-call target's name. */
  const char* platform;   /* "Host" or "CUDA". */
  const char* dtypes;     /* Comma-separated NumPy names. */
  const char* signature;  /* Operands and results; docs/targets.md gives the grammar. */
  const char* attributes; /* Comma-separated name:type pairs. */
  void* handler;          /* An XLA_FFI_Handler*. */
} jaxkernels_target;

typedef struct {
  int abi_version;
  size_t num_targets;
  const jaxkernels_target* targets;
  const char* state; /* For people: the instruction set in use, or what CUDA was built for. */
  const char* error; /* Null, or why the targets cannot be used. */
} jaxkernels_library;

/* The result is never null and lives as long as the library stays loaded. */
__attribute__((visibility("default"))) const jaxkernels_library* jaxkernels_get_library(void);

typedef enum {
  JAXKERNELS_REFUSED = -1, /* The module is truncated, altered or too new. */
  JAXKERNELS_PLAIN = 0,    /* It carries no code, and is left as it was. */
  JAXKERNELS_FUSED = 1,    /* It will run code that it carries. */
  JAXKERNELS_UNFUSED = 2   /* It will run its unfused program. */
} jaxkernels_program;

/* Checks a module that was saved with fuse=True, and edits it in place, so that PJRT compiles only
 * the best of its programs for this library and machine. With `use_code` 0, that is the unfused
 * one. If the module is refused, `error` says why. Only our Host and CUDA libraries have it. */
__attribute__((visibility("default"))) jaxkernels_program
jaxkernels_prepare_module(void* module, size_t size, int use_code, char* error, size_t error_size);

/* The rest is for programs that emit calls of CUDA targets. It works without a GPU or a driver.
 * Older libraries lack it, as do those built on jaxkernels/extend.h alone. */

typedef struct {
  const char* target;
  const char* dtype; /* Of the first operand. */
  int64_t batch;
  int64_t sizes[26];        /* Of the signature's letters, from a to z. */
  const double* attributes; /* In the order in which the target lists them. */
  int portable;             /* Nonzero to plan for every supported GPU, and not only those here. */
} jaxkernels_cuda_call;

/* The strings live until this thread asks again. */
typedef struct {
  size_t workspace_bytes; /* For an extra uint8 result. If it is 0, none is needed. */
  const char* limit;      /* Null, or the limit of the fast kernels that the call exceeds. */
  const char* error;      /* Null, or why the call would be refused. */
  /* Null if a block holds a member. Otherwise the call is a sequence of launches: "blocked", or
   * "by vector" for a substitution with few right-hand sides. */
  const char* method;
} jaxkernels_cuda_needs;

__attribute__((visibility("default"))) jaxkernels_cuda_needs
jaxkernels_get_cuda_needs(const jaxkernels_cuda_call* call);

typedef struct {
  int multiprocessors;
  int float64_slowdown;    /* The rate of float32 arithmetic over that of float64. */
  size_t shared_bytes;     /* That a block may use. */
  const char* unsupported; /* Null, or why the kernels cannot run on one of them. */
} jaxkernels_gpu;

/* The least of the GPUs that CUDA shows this process, or an H100 if it shows none. Only a library
 * with CUDA code has it. The result is never null and lives as long as the library stays loaded. */
__attribute__((visibility("default"))) const jaxkernels_gpu* jaxkernels_get_gpu(void);

#ifdef __cplusplus
}
#endif

#endif /* JAXKERNELS_C_API_H_ */
