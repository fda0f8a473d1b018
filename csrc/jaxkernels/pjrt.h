/* Opening a kernel library, and registering its targets with a PJRT plugin. For C99 and C++.
 *
 * A function that fails writes a message to `error`, cut to `error_size` bytes with its final null.
 * Names that end in an underscore are not part of the interface. */
#ifndef JAXKERNELS_PJRT_H_
#define JAXKERNELS_PJRT_H_

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "jaxkernels/c_api.h"
#include "xla/pjrt/c/pjrt_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The oldest PJRT C API, 0.x, that our handlers are known to load in. */
enum { jaxkernels_oldest_pjrt_ = 81 };

/* The part of PJRT's FFI extension that we use. No plugin ships its header. */
typedef struct {
  size_t struct_size;
  const char* name;
  size_t name_size;
  void* handler;
  const char* platform;
  size_t platform_size;
  unsigned traits; /* XLA adds those that the handler itself declares. */
} jaxkernels_handler_args_;

typedef struct {
  PJRT_Extension_Base base;
  void* unused[2];
  PJRT_Error* (*register_handler)(jaxkernels_handler_args_*);
} jaxkernels_ffi_extension_;

/* How the structs of XLA's FFI begin, in every version. Its header is not C everywhere. */
typedef struct {
  size_t struct_size;
  void* extension;
  int major, minor;
} jaxkernels_ffi_version_;

typedef struct {
  size_t struct_size;
  jaxkernels_ffi_version_ version;
} jaxkernels_ffi_metadata_;

typedef struct {
  size_t struct_size;
  int type; /* 1 asks for the metadata. */
  void* next;
  jaxkernels_ffi_metadata_* metadata;
} jaxkernels_ffi_question_;

typedef struct {
  size_t struct_size;
  void* extension;
  jaxkernels_ffi_version_ version;
} jaxkernels_ffi_api_;

typedef struct {
  size_t struct_size;
  jaxkernels_ffi_question_* question;
  const jaxkernels_ffi_api_* api;
} jaxkernels_ffi_frame_;

/* Returns null, or why the table is unusable, in `reason` or in the library's own words. */
static inline const char* jaxkernels_fault_(const jaxkernels_library* library, char reason[64]) {
  if (!library) return "it has no table of targets";
  if (library->abi_version != JAXKERNELS_ABI_VERSION) {
    snprintf(reason, 64, "it has ABI version %d, not %d", library->abi_version,
             JAXKERNELS_ABI_VERSION);
    return reason;
  }
  if (library->error) return library->error;
  for (size_t i = 0; i < library->num_targets; ++i) {
    const jaxkernels_target* targets = library->targets;
    if (!targets || !targets[i].name || !targets[i].platform || !targets[i].handler) {
      return "a target lacks its name, platform or handler";
    }
  }
  return NULL;
}

/* Loads the kernel library at `path`, ours or a user's, for good. Returns its table, or null. */
static inline const jaxkernels_library* jaxkernels_open_library(const char* path, char* error,
                                                                size_t error_size) {
  char reason[64];
  const jaxkernels_library* (*get_library)(void);
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    snprintf(error, error_size, "cannot load a kernel library: %s", dlerror());
    return NULL;
  }
  void* symbol = dlsym(handle, "jaxkernels_get_library");
  if (!symbol) {
    snprintf(error, error_size, "%s is not a kernel library: it lacks jaxkernels_get_library",
             path);
    return NULL;
  }
  memcpy(&get_library, &symbol, sizeof symbol); /* ISO C has no such cast. */
  const jaxkernels_library* library = get_library();
  const char* fault = jaxkernels_fault_(library, reason);
  if (!fault) return library;
  snprintf(error, error_size, "cannot use the kernel library %s: %s", path, fault);
  return NULL;
}

static inline const jaxkernels_ffi_extension_* jaxkernels_find_ffi_(const PJRT_Api* api) {
  for (const PJRT_Extension_Base* base = api->extension_start; base; base = base->next) {
    if (base->type == PJRT_Extension_Type_FFI &&
        base->struct_size >= sizeof(jaxkernels_ffi_extension_)) {
      return (const jaxkernels_ffi_extension_*)base;
    }
  }
  return NULL;
}

static inline void jaxkernels_destroy_(const PJRT_Api* api, PJRT_Error* failure) {
  PJRT_Error_Destroy_Args destroy = {PJRT_Error_Destroy_Args_STRUCT_SIZE, NULL, failure};
  api->PJRT_Error_Destroy(&destroy);
}

static inline PJRT_Error* jaxkernels_add_handler_(const jaxkernels_ffi_extension_* ffi,
                                                  const char* name, const char* platform,
                                                  void* handler) {
  /* Without padding, so that a plugin with a longer layout refuses it. */
  jaxkernels_handler_args_ args = {PJRT_STRUCT_SIZE(jaxkernels_handler_args_, traits),
                                   name,
                                   strlen(name),
                                   handler,
                                   platform,
                                   strlen(platform),
                                   0};
  return ffi->register_handler(&args);
}

typedef struct {
  void* handler;
  int asked, answered;
  jaxkernels_ffi_version_ of_handler, of_plugin;
} jaxkernels_versions_;

static inline jaxkernels_versions_* jaxkernels_overheard_(void) {
  static __thread jaxkernels_versions_ versions;
  return &versions;
}

/* Passes XLA's question to a handler, and notes both sides' versions. */
static inline void* jaxkernels_overhear_(jaxkernels_ffi_frame_* frame) {
  jaxkernels_versions_* versions = jaxkernels_overheard_();
  void* (*handler)(jaxkernels_ffi_frame_*);
  if (!frame->question || frame->question->type != 1 || !versions->handler) return NULL;
  memcpy(&handler, &versions->handler, sizeof handler);
  void* failure = handler(frame);
  versions->asked = 1;
  versions->answered = !failure;
  versions->of_plugin = frame->api->version;
  versions->of_handler = frame->question->metadata->version;
  return failure;
}

/* PJRT drops XLA's refusal of a handler, and has no call for XLA's version. But XLA asks each new
 * handler for its own, so we register a go-between, under a name that nothing calls. */
static inline jaxkernels_versions_ jaxkernels_find_versions_(const PJRT_Api* api,
                                                             const jaxkernels_ffi_extension_* ffi,
                                                             const jaxkernels_target* target) {
  void* (*overhear)(jaxkernels_ffi_frame_*) = jaxkernels_overhear_;
  void* go_between;
  memcpy(&go_between, &overhear, sizeof go_between);
  jaxkernels_versions_* versions = jaxkernels_overheard_();
  memset(versions, 0, sizeof *versions);
  versions->handler = target->handler;
  PJRT_Error* failure =
      jaxkernels_add_handler_(ffi, "jaxkernels_probe", target->platform, go_between);
  if (failure) jaxkernels_destroy_(api, failure);
  versions->handler = NULL;
  return *versions;
}

/* Whether XLA will take the target's handler. If not, `error` says why and what to install. */
static inline int jaxkernels_versions_agree_(const PJRT_Api* api,
                                             const jaxkernels_ffi_extension_* ffi,
                                             const jaxkernels_target* target, char* error,
                                             size_t error_size) {
  const jaxkernels_versions_ found = jaxkernels_find_versions_(api, ffi, target);
  const jaxkernels_ffi_version_ built = found.of_handler, running = found.of_plugin;
  char version[32] = "an unknown version";
  if (!found.asked) return 1;
  if (found.answered) {
    if (built.major == running.major && built.minor <= running.minor) return 1;
    snprintf(version, sizeof version, "version %d.%d", built.major, built.minor);
  }
  const int too_new = found.answered && built.major < running.major;
  snprintf(error, error_size,
           "the plugin is too %s for the handler of %s, which was built on %s of XLA's FFI: the "
           "plugin has %d.%d. Install %s plugin, or build the library on the plugin's version",
           too_new ? "new" : "old", target->name, version, running.major, running.minor,
           too_new ? "an older" : "a newer");
  return 0;
}

/* Registers every target of `library` with the plugin whose GetPjrtApi() gave `api`. Call it before
 * compiling. Returns 0, or -1 on failure, as for a handler whose FFI version the plugin lacks. Of
 * two targets with one name and platform, XLA keeps the first. */
static inline int jaxkernels_register(const PJRT_Api* api, const jaxkernels_library* library,
                                      char* error, size_t error_size) {
  char reason[64];
  const char* fault = jaxkernels_fault_(library, reason);
  if (fault) {
    snprintf(error, error_size, "cannot use the kernel library: %s", fault);
    return -1;
  }
  if (!api) {
    snprintf(error, error_size, "the plugin has no PJRT API");
    return -1;
  }
  const int major = api->pjrt_api_version.major_version;
  const int minor = api->pjrt_api_version.minor_version;
  if (major != 0 || minor < jaxkernels_oldest_pjrt_) {
    snprintf(error, error_size, "the plugin is too %s: it has PJRT %d.%d, not 0.%d or a later 0.x",
             major > 0 ? "new" : "old", major, minor, jaxkernels_oldest_pjrt_);
    return -1;
  }
  const jaxkernels_ffi_extension_* ffi = jaxkernels_find_ffi_(api);
  if (!ffi || !ffi->register_handler) {
    snprintf(error, error_size, "the plugin cannot register handlers: it lacks the FFI extension");
    return -1;
  }

  for (size_t i = 0; i < library->num_targets; ++i) {
    if (!jaxkernels_versions_agree_(api, ffi, &library->targets[i], error, error_size)) return -1;
  }
  for (size_t i = 0; i < library->num_targets; ++i) {
    const jaxkernels_target* target = &library->targets[i];
    PJRT_Error* failure =
        jaxkernels_add_handler_(ffi, target->name, target->platform, target->handler);
    if (!failure) continue;

    PJRT_Error_Message_Args message = {PJRT_Error_Message_Args_STRUCT_SIZE, NULL, failure, NULL, 0};
    api->PJRT_Error_Message(&message);
    snprintf(error, error_size, "the plugin refused %s: %.*s", target->name,
             (int)message.message_size, message.message);
    jaxkernels_destroy_(api, failure);
    return -1;
  }
  return 0;
}

#ifdef __cplusplus
}
#endif

#endif /* JAXKERNELS_PJRT_H_ */
