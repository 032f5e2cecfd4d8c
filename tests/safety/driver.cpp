#include "safety/driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <tuple>
#include <type_traits>
#include <utility>

namespace gatefold::test {
namespace {

std::atomic<std::int64_t> references = 0;
thread_local InjectedFailure* armed = nullptr;
thread_local std::map<cl_device_info, std::string> answers;

// Relaxed, since ordering the threads here would hide their races from ThreadSanitizer.
void count_references(int change) { references.fetch_add(change, std::memory_order_relaxed); }

template <class Result, class... Arguments>
Result call_driver(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result(CL_API_CALL*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

/// A function that makes an object has its status last, and one that enqueues has its event there.
template <class Result, class... Arguments>
Result call_or_fail(const char* name, Arguments... arguments) {
  const bool fails = armed != nullptr && armed->strikes(name);
  [[maybe_unused]] auto last = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
  if constexpr (std::is_pointer_v<Result>) {
    if (fails && last != nullptr) *last = CL_OUT_OF_HOST_MEMORY;
    const Result made = fails ? nullptr : call_driver<Result>(name, arguments...);
    if (made != nullptr) count_references(1);
    return made;
  } else {
    const cl_int status = fails ? CL_OUT_OF_HOST_MEMORY : call_driver<cl_int>(name, arguments...);
    if constexpr (std::is_same_v<decltype(last), cl_event*>) {
      if (status == CL_SUCCESS && last != nullptr) count_references(1);
    }
    return status;
  }
}

template <class... Subjects>
cl_int answer_query(const char* name, cl_uint query, size_t room, void* value, size_t* bytes, Subjects... subjects) {
  const auto answer = answers.find(query);
  if (answer == answers.end()) return call_or_fail<cl_int>(name, subjects..., query, room, value, bytes);
  if (value != nullptr) answer->second.copy(static_cast<char*>(value), room);
  if (bytes != nullptr) *bytes = answer->second.size();
  return CL_SUCCESS;
}

std::string source_of(cl_program program) {
  size_t bytes = 0;
  call_driver<cl_int>("clGetProgramInfo", program, CL_PROGRAM_SOURCE, size_t{0}, nullptr, &bytes);
  std::string source(bytes, '\0');
  call_driver<cl_int>("clGetProgramInfo", program, CL_PROGRAM_SOURCE, bytes, source.data(), nullptr);
  return source;
}

}  // namespace

std::int64_t held_references() { return references; }

InjectedFailure::InjectedFailure(std::int64_t calls_before) : calls_before_(calls_before) { armed = this; }
InjectedFailure::~InjectedFailure() { armed = nullptr; }

bool InjectedFailure::strikes(const char* name) {
  if (calls_before_-- != 0) return false;
  function = name;
  return true;
}

Disguise::Disguise(cl_device_info query, const void* answer, std::size_t bytes) : query_(query) {
  answers[query].assign(static_cast<const char*>(answer), bytes);
}

Disguise::~Disguise() { answers.erase(query_); }

// Begins a function whose symbol is OpenCL's. The program's own symbols come before the loader's.
#define INTERPOSED(Result, Name, parameters) \
  decltype(Name) own_##Name __asm__(#Name);  \
  Result CL_API_CALL own_##Name parameters

#define COUNTED(Name, Handle, change)          \
  INTERPOSED(cl_int, Name, (Handle handle)) {  \
    count_references(change);                  \
    return call_driver<cl_int>(#Name, handle); \
  }
#define RETAIN_AND_RELEASE(Kind, Handle) COUNTED(clRetain##Kind, Handle, 1) COUNTED(clRelease##Kind, Handle, -1)

RETAIN_AND_RELEASE(Context, cl_context)
RETAIN_AND_RELEASE(CommandQueue, cl_command_queue)
RETAIN_AND_RELEASE(MemObject, cl_mem)
RETAIN_AND_RELEASE(Program, cl_program)
RETAIN_AND_RELEASE(Kernel, cl_kernel)
RETAIN_AND_RELEASE(Event, cl_event)

#define FALLIBLE(Result, Name, parameters, ...) \
  INTERPOSED(Result, Name, parameters) { return call_or_fail<Result>(#Name, __VA_ARGS__); }
#define QUERY(Name, Handle)                                                       \
  INTERPOSED(cl_int, Name, (Handle a, cl_uint b, size_t c, void* d, size_t* e)) { \
    return answer_query(#Name, b, c, d, e, a);                                    \
  }
#define EVENTS cl_uint count, const cl_event *wait, cl_event *done

QUERY(clGetPlatformInfo, cl_platform_id)
QUERY(clGetDeviceInfo, cl_device_id)
QUERY(clGetContextInfo, cl_context)
QUERY(clGetCommandQueueInfo, cl_command_queue)
QUERY(clGetMemObjectInfo, cl_mem)
QUERY(clGetProgramInfo, cl_program)
QUERY(clGetEventInfo, cl_event)

// clang-format off
INTERPOSED(cl_int, clGetPlatformIDs, (cl_uint a, cl_platform_id* b, cl_uint* c)) {
  if (std::exchange(cuts_driver_list, false)) *std::strchr(std::getenv("OCL_ICD_FILENAMES"), ':') = '\0';
  return call_or_fail<cl_int>("clGetPlatformIDs", a, b, c);
}
FALLIBLE(cl_int, clGetDeviceIDs, (cl_platform_id a, cl_device_type b, cl_uint c, cl_device_id* d, cl_uint* e),
         a, b, c, d, e)
FALLIBLE(cl_context, clCreateContext, (const cl_context_properties* a, cl_uint b, const cl_device_id* c,
         void(CL_CALLBACK* d)(const char*, const void*, size_t, void*), void* e, cl_int* f), a, b, c, d, e, f)
FALLIBLE(cl_command_queue, clCreateCommandQueue,
         (cl_context a, cl_device_id b, cl_command_queue_properties c, cl_int* d), a, b, c, d)
FALLIBLE(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void* d, cl_int* e), a, b, c, d, e)
FALLIBLE(cl_program, clCreateProgramWithSource, (cl_context a, cl_uint b, const char** c, const size_t* d, cl_int* e),
         a, b, c, d, e)
FALLIBLE(cl_program, clCreateProgramWithBinary, (cl_context a, cl_uint b, const cl_device_id* c, const size_t* d,
         const unsigned char** e, cl_int* f, cl_int* g), a, b, c, d, e, f, g)
FALLIBLE(cl_kernel, clCreateKernel, (cl_program a, const char* b, cl_int* c), a, b, c)
FALLIBLE(cl_int, clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void* d), a, b, c, d)
FALLIBLE(cl_int, clEnqueueFillBuffer, (cl_command_queue a, cl_mem b, const void* c, size_t d, size_t e, size_t f,
         EVENTS), a, b, c, d, e, f, count, wait, done)
FALLIBLE(cl_int, clEnqueueReadBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void* f, EVENTS),
         a, b, c, d, e, f, count, wait, done)
FALLIBLE(cl_int, clEnqueueWriteBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, const void* f,
         EVENTS), a, b, c, d, e, f, count, wait, done)
FALLIBLE(cl_int, clEnqueueMarkerWithWaitList, (cl_command_queue a, EVENTS), a, count, wait, done)
FALLIBLE(cl_int, clSetEventCallback, (cl_event a, cl_int b, void(CL_CALLBACK* c)(cl_event, cl_int, void*), void* d),
         a, b, c, d)
FALLIBLE(cl_int, clWaitForEvents, (cl_uint a, const cl_event* b), a, b)
FALLIBLE(cl_int, clFlush, (cl_command_queue a), a)
FALLIBLE(cl_int, clFinish, (cl_command_queue a), a)
// clang-format on

INTERPOSED(cl_int, clGetKernelWorkGroupInfo, (cl_kernel a, cl_device_id b, cl_uint c, size_t d, void* e, size_t* f)) {
  return answer_query("clGetKernelWorkGroupInfo", c, d, e, f, a, b);
}

INTERPOSED(cl_int, clBuildProgram,
           (cl_program program, cl_uint b, const cl_device_id* c, const char* options,
            void(CL_CALLBACK* e)(cl_program, void*), void* f)) {
  if (const auto status = before_build ? before_build(source_of(program), options) : std::nullopt) return *status;
  return call_or_fail<cl_int>("clBuildProgram", program, b, c, options, e, f);
}

INTERPOSED(cl_int, clEnqueueNDRangeKernel,
           (cl_command_queue a, cl_kernel b, cl_uint c, const size_t* d, const size_t* e, const size_t* local,
            EVENTS)) {
  largest_work_group = std::max(largest_work_group, *local);
  return call_or_fail<cl_int>("clEnqueueNDRangeKernel", a, b, c, d, e, local, count, wait, done);
}

}  // namespace gatefold::test
