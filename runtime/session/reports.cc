#include "kiln/reports.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <ostream>
#include <sstream>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/session/explanation_wording.h"

namespace kiln {
namespace {

constexpr std::size_t kRowsPrinted = 15;

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

std::string json_string(std::string_view text) {
  // JSON must be valid UTF-8, and a name from a file need not be.
  std::string valid;
  for (auto begin = text.begin(); begin != text.end();) {
    const auto ascii_end = std::find_if_not(begin, text.end(), is_ascii);
    const auto end = std::find_if(ascii_end, text.end(), is_ascii);
    valid.append(begin, ascii_end).append(printable({ascii_end, end}));
    begin = end;
  }
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (const char character : valid) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f || character == '"' || character == '\\') {
      out << "\\u" << std::setw(4) << static_cast<int>(byte);
    } else {
      out << character;
    }
  }
  return out.str() + '"';
}

// A stream whose numbers do not depend on the caller's flags or locale.
std::ostringstream plain_stream(int decimals) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << std::fixed << std::setprecision(decimals);
  return out;
}

// Events on one track must nest, which those that sum many calls do not, so each has its own.
std::size_t track_of(const KernelTime& kernel, const Profile& profile) {
  return kernel.calls == 1 ? 0 : &kernel - profile.kernels.data();
}

void print_times(std::ostream& out, const Profile& profile, std::string_view title,
                 std::string (*group_of)(const KernelTime&)) {
  const FloatMode mode;
  std::map<std::string, std::pair<double, std::int64_t>> groups;
  double total = 0;
  for (const KernelTime& kernel : profile.kernels) {
    auto& [time, count] = groups[group_of(kernel)];
    time += kernel.duration_us;
    count += kernel.calls;
    total += kernel.duration_us;
  }
  std::vector<std::pair<std::string, std::pair<double, std::int64_t>>> rows(groups.begin(),
                                                                            groups.end());
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.second > b.second; });
  rows.resize(std::min(rows.size(), kRowsPrinted));
  out << "          us   share    calls  " << title << '\n';
  for (const auto& [name, sums] : rows) {
    out << std::setw(12) << sums.first << std::setw(7) << (total > 0 ? 100 * sums.first / total : 0)
        << '%' << std::setw(9) << sums.second << "  " << printable(name) << '\n';
  }
}

void print_largest(std::ostream& out, const std::vector<LiveTensor>& tensors) {
  for (std::size_t i = 0; i < std::min(tensors.size(), kRowsPrinted); ++i) {
    const LiveTensor& tensor = tensors[i];
    out << std::setw(12) << format_bytes(tensor.bytes) << "  " << tensor.location << "  "
        << printable(tensor.name) << "  "
        << (tensor.dtype == DType::kInvalid ? "working memory"
                                            : cat(tensor.dtype, " ", tensor.shape))
        << '\n';
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const SessionMemory& memory) {
  return out << cat(format_bytes(memory.total()), ": variables ", format_bytes(memory.variables),
                    ", arenas ", format_bytes(memory.arenas), ", packed weights ",
                    format_bytes(memory.packed_weights), ", ", memory.plan_count, " plans ",
                    format_bytes(memory.plans));
}

std::ostream& operator<<(std::ostream& out, const Recomputation& recomputed) {
  const FloatMode mode;
  std::ostringstream text = plain_stream(0);
  if (recomputed.kernels > 0) {
    text << "Recomputed: " << count_with_noun(recomputed.kernels, "kernel") << ", to save "
         << format_bytes(recomputed.saved_bytes) << " for about " << 100 * recomputed.added_work
         << "% more work\n";
    print_largest(text, recomputed.tensors);
  }
  for (const ReplayedLoop& loop : recomputed.loops) {
    text << "Replayed: " << printable(loop.name) << " at " << loop.location << " held " << loop.kept
         << " of " << loop.iterations << " iterations at a time, and ran " << loop.replayed
         << " again\n";
  }
  return out << text.str();
}

std::ostream& operator<<(std::ostream& out, const PeakMemory& peak) {
  std::ostringstream text = plain_stream(1);
  text << "Peak memory: " << (peak.exact ? "" : "at least ") << format_bytes(peak.bytes) << '\n';
  print_largest(text, peak.tensors);
  return out << text.str() << peak.recomputed;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  std::ostringstream text = plain_stream(1);
  print_times(text, profile, "op", [](const KernelTime& kernel) { return kernel.op; });
  if (std::ranges::any_of(profile.kernels,
                          [](const KernelTime& kernel) { return kernel.location.line > 0; })) {
    text << '\n';
    print_times(text, profile, "line",
                [](const KernelTime& kernel) { return kernel.location.to_string(); });
  }
  text << '\n';
  print_times(text, profile, "node",
              [](const KernelTime& kernel) { return cat(kernel.name, " (", kernel.op, ")"); });
  return out << text.str();
}

void Profile::write_chrome_trace(std::ostream& out) const {
  const FloatMode mode;
  std::ostringstream text = plain_stream(3);
  text << R"({"traceEvents": [)";
  for (const KernelTime& kernel : kernels) {
    text << (&kernel == kernels.data() ? "\n" : ",\n") << R"({"name": )" << json_string(kernel.op)
         << R"(, "ph": "X", "pid": 0, "tid": )" << track_of(kernel, *this) << R"(, "ts": )"
         << kernel.start_us << R"(, "dur": )" << kernel.duration_us + kernel.inner_us
         << R"(, "args": {"node": )" << json_string(kernel.name) << R"(, "line": )"
         << json_string(kernel.location.to_string());
    if (kernel.calls != 1) text << R"(, "calls": )" << kernel.calls;
    text << "}}";
  }
  out << text.str() << "\n]}\n";
}

}  // namespace kiln
