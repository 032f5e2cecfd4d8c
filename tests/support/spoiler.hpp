// Bad arguments, made from valid ones.
#pragma once

#include "support/checks.hpp"

namespace gatefold::test {

inline constexpr std::int64_t huge = std::int64_t{1} << 62;

/// Spoils copies of valid arguments, one way at a time.
template <class Arguments>
class Spoiler {
 public:
  Spoiler(Tester& tester, Arguments valid, std::function<void(const Arguments&)> call)
      : tester_(tester), valid_(std::move(valid)), call_(std::move(call)), foreign_(Context(), 1 << 20) {}

  void refuses(const std::string& name, const std::function<void(Arguments&)>& spoil) const {
    Arguments arguments = valid_;
    spoil(arguments);
    require_refusal(tester_, name, [&] { call_(arguments); });
  }

  /// The faults that any view can have.
  void refuses_bad_view(const std::string& name, const std::function<View&(Arguments&)>& view_of) const {
    const std::pair<const char*, std::function<void(View&)>> faults[]{
        {"no buffer", [](View& view) { view.buffer = nullptr; }},
        {"another context", [&](View& view) { view.buffer = foreign_.get(); }},
        {"negative offset", [](View& view) { view.offset = -1; }},
        {"overflowing offset", [](View& view) { view.offset = huge; }},
        {"one element past the end", [](View& view) { view.offset += capacity(view) - reference::extent(view) + 1; }},
        {"negative stride", [](View& view) { view.strides[0] = -view.strides[0]; }},
        {"overflowing stride", [](View& view) { view.strides[0] = huge; }},
        {"negative size", [](View& view) { view.sizes[0] = -1; }},
        {"rank above the limit", [](View& view) { view.rank = View::max_rank + 1; }},
        {"integer for floating or the reverse",
         [](View& view) { view.type = view.type == i32 || view.type == DataType::u8 ? f32 : i32; }}};
    for (const auto& fault : faults) {
      INFO(fault.first);
      refuses(name, [&](Arguments& arguments) { fault.second(view_of(arguments)); });
    }
  }

 private:
  static std::int64_t capacity(const View& view) {
    std::size_t bytes = 0;
    check_status(clGetMemObjectInfo(view.buffer, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr));
    return static_cast<std::int64_t>(bytes) / size_of(view.type);
  }

  Tester& tester_;
  Arguments valid_;
  std::function<void(const Arguments&)> call_;
  Buffer foreign_;
};

}  // namespace gatefold::test
