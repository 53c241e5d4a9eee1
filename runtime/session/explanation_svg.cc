// Draws an Explanation's arena: kernels from left to right, offsets from bottom to top, and a
// rectangle for each tensor. Here c reuses the bytes of a, and the result has a buffer of its own:
//
//   8 KiB |       [ b           ]
//   4 KiB |[ a           ][ c           ]
//       0 +------------------------------
//   outside                      [result]
//           0       1      2      3
//
// The arenas of regions follow as smaller panels. The file's size is bounded: there are few panels,
// names are abbreviated, and in a crowded panel the smallest rectangles merge into one shape.
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/explanation.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/base/hash_table.h"
#include "runtime/session/arena_blocks.h"
#include "runtime/session/explanation_wording.h"
#include "runtime/session/svg_canvas.h"

namespace kiln {
namespace {

constexpr double kPictureWidth = 960;
constexpr double kPictureMargin = 24;
constexpr double kPlotLeft = 96;
constexpr double kPlotWidth = 832;
constexpr double kTextLine = SvgCanvas::kLineHeight;
constexpr std::size_t kRegionPanels = 6;
constexpr std::size_t kOutsideRows = 5;
constexpr std::size_t kNameInTooltip = 120;

struct PanelSize {
  double plot_height = 0;
  std::size_t max_blocks = 0;
  std::string_view heading_style;
};
constexpr PanelSize kStepPanel = {340, 1500, R"(font-size="18" font-weight="bold")"};
constexpr PanelSize kRegionPanel = {140, 250, R"(font-size="14" font-weight="bold")"};

struct BlockLook {
  std::string_view meaning;
  std::string_view style;
};
// In the order of ArenaBlock::Kind. The colours differ for colour-blind readers too.
constexpr std::array<BlockLook, 4> kBlockLooks = {{
    {"tensor", R"(class="tensor" fill="#a9d0f0" stroke="#2b6ca3")"},
    {"written in place over its input", R"(class="in-place" fill="#fbc97f" stroke="#b36b00")"},
    {"a kernel's scratch", R"(class="scratch" fill="#dcdfe3" stroke="#6b7480")"},
    {"view", R"(class="view" fill="none" stroke="#5b2a86" stroke-dasharray="4 3")"
             R"( pointer-events="visibleStroke")"},
}};
constexpr BlockLook kOutsideLook = {"a buffer outside the arena",
                                    R"(class="own" fill="#bfe6cf" stroke="#2f7d54")"};
constexpr std::string_view kMutedText = R"(fill="#52606d")";
constexpr std::string_view kAxisLine = R"(stroke="#52606d")";
constexpr std::string_view kAxisTextRight = R"(fill="#52606d" text-anchor="end")";
constexpr std::string_view kAxisTextMiddle = R"(fill="#52606d" text-anchor="middle")";

const BlockLook& look_of(const ArenaBlock& block) {
  return kBlockLooks[static_cast<std::size_t>(block.kind)];
}

// One plan's heading, plot and axes. Each part is drawn at `y_`, and moves that down.
class ArenaPanel {
 public:
  ArenaPanel(const Explanation& plan, const PanelSize& size, SvgCanvas& canvas, double top)
      : plan_(plan), size_(size), canvas_(canvas), blocks_(arena_blocks(plan)), y_(top) {}

  // Returns the panel's bottom.
  double draw(std::string_view heading) {
    canvas_.text(kPictureMargin, y_ + 10, heading, size_.heading_style);
    y_ += 26;
    note(summary());
    const std::vector<std::size_t> outside = own_buffers();
    draw_legend(!outside.empty());
    if (blocks_.empty()) {
      note(plan_.kernels.empty() ? "No kernel runs, so nothing needs working memory."
                                 : "No tensor needs the arena: each is a feed, a variable, a "
                                   "constant, or has a buffer of its own.");
    } else {
      plot_ = {kPlotLeft, y_ + 30, kPlotWidth, size_.plot_height};
      y_ = plot_.bottom();
      draw_offset_axis();
      draw_blocks();
      draw_fullest_kernel();
    }
    if (!plan_.kernels.empty()) {
      draw_own_buffers(outside);
      draw_kernel_axis();
    }
    if (merged_ > 0) {
      note(cat("The ", merged_, " smallest of ", blocks_.size(),
               " rectangles are drawn as one shape."));
    }
    return y_;
  }

 private:
  std::size_t columns() const { return std::max<std::size_t>(plan_.kernels.size(), 1); }
  double column_width() const { return kPlotWidth / static_cast<double>(columns()); }
  double x_of(std::size_t time) const {
    return kPlotLeft + static_cast<double>(time) * column_width() / 2;
  }
  double height_of(std::size_t bytes) const {
    return plot_.height * static_cast<double>(bytes) / static_cast<double>(plan_.arena_bytes);
  }
  // At least a pixel each way, so that no tensor vanishes.
  SvgBox box_of(const ArenaBlock& block) const {
    const double height = std::max(height_of(block.bytes), 1.0);
    return {x_of(block.begin), std::max(plot_.bottom() - height_of(block.offset) - height, plot_.y),
            std::max(x_of(block.end) - x_of(block.begin), 1.0), height};
  }

  void note(std::string_view words) {
    canvas_.text(kPictureMargin, y_ + kTextLine / 2, words, kMutedText);
    y_ += kTextLine + 2;
  }

  std::string summary() const {
    return cat(count_with_noun(plan_.kernels.size(), "kernel"), ". The arena is ",
               arena_in_words(plan_), ". Peak with the buffers outside it: ", peak_in_words(plan_),
               ".");
  }

  // Lists only what the panel shows.
  void draw_legend(bool has_own_buffers) {
    double x = kPictureMargin;
    const auto entry = [&](const BlockLook& look) {
      canvas_.rect({x, y_ + 6, 18, 12}, look.style);
      canvas_.text(x + 24, y_ + 12, look.meaning);
      x += 24 + SvgCanvas::text_width(look.meaning) + 18;
    };
    for (const BlockLook& look : kBlockLooks) {
      const auto has_look = [&](const ArenaBlock& block) { return &look_of(block) == &look; };
      if (std::any_of(blocks_.begin(), blocks_.end(), has_look)) entry(look);
    }
    if (has_own_buffers) entry(kOutsideLook);
    if (x > kPictureMargin) y_ += 24;
  }

  // Ticks at a power of two, and one at the arena's end.
  void draw_offset_axis() {
    const auto tick = [&](std::size_t offset, const std::string& label) {
      const double y = plot_.bottom() - height_of(offset);
      canvas_.line(plot_.x - 4, y, plot_.right(), y, R"(stroke="#d9dee3")");
      canvas_.text(plot_.x - 8, y, label, kAxisTextRight);
    };
    canvas_.rect(plot_, R"(fill="#f8f9fb")");
    const auto most_ticks = static_cast<std::size_t>(plot_.height / 34);
    const std::size_t spacing = std::bit_ceil(plan_.arena_bytes / most_ticks + 1);
    // All ticks have the unit of the spacing, in which they are whole numbers.
    const std::string spacing_text = format_bytes(spacing);
    const std::string unit = spacing_text.substr(spacing_text.find(' '));
    const std::size_t units = spacing >> (std::countr_zero(spacing) / 10 * 10);
    for (std::size_t i = 0; i <= plan_.arena_bytes / spacing; ++i) {
      if (height_of(plan_.arena_bytes - i * spacing) < kTextLine) break;
      tick(i * spacing, i == 0 ? "0" : cat(i * units, unit));
    }
    tick(plan_.arena_bytes, format_bytes(plan_.arena_bytes));
    canvas_.line(plot_.x, plot_.y, plot_.x, plot_.bottom(), kAxisLine);
    canvas_.text(plot_.x - 8, plot_.y - 20, "offset", kAxisTextRight);
  }

  void draw_blocks() {
    std::span<ArenaBlock> drawn = blocks_;
    if (blocks_.size() > size_.max_blocks) {
      const auto area = [](const ArenaBlock& block) {
        return static_cast<double>(block.bytes) * static_cast<double>(block.end - block.begin);
      };
      std::stable_sort(blocks_.begin(), blocks_.end(),
                       [&](const ArenaBlock& a, const ArenaBlock& b) { return area(a) > area(b); });
      // Rectangles that are thinner than a pixel would only hide each other.
      const auto end =
          std::stable_partition(drawn.begin(), drawn.end(), [&](const ArenaBlock& block) {
            return x_of(block.end) - x_of(block.begin) >= 1 && height_of(block.bytes) >= 1;
          });
      drawn =
          drawn.first(std::min(static_cast<std::size_t>(end - drawn.begin()), size_.max_blocks));
      merged_ = blocks_.size() - drawn.size();
      std::vector<SvgBox> boxes;
      for (const ArenaBlock& block : std::span(blocks_).last(merged_)) {
        boxes.push_back(box_of(block));
      }
      canvas_.silhouette(plot_, boxes, R"(class="merged" fill="#7f9fba")");
    }
    // Views go on top of what they show.
    std::stable_partition(drawn.begin(), drawn.end(), [](const ArenaBlock& block) {
      return block.kind != ArenaBlock::Kind::kView;
    });
    for (const ArenaBlock& block : drawn) draw_block(block);
  }

  void draw_block(const ArenaBlock& block) {
    SvgBox box = box_of(block);
    const bool is_small = std::min(box.width, box.height) < 8;
    const std::string style = cat(look_of(block).style, is_small ? R"( stroke-width="0.4")" : "");
    const std::string place = cat("at offset ", block.offset);
    if (block.kind == ArenaBlock::Kind::kScratch) {
      const ExplainedKernel& kernel = plan_.kernels[block.index];
      canvas_.rect(box, style,
                   cat("scratch of ", abbreviated_name(kernel.op, kNameInTooltip), "\n",
                       block.bytes, " bytes ", place, "\nkernel ", block.index));
      canvas_.label(box, "scratch", {format_bytes(block.bytes)});
      return;
    }
    const ExplainedTensor& tensor = plan_.tensors[block.index];
    if (block.kind == ArenaBlock::Kind::kView) {
      if (!is_small) box = {box.x + 3, box.y + 3, box.width - 6, box.height - 6};
      canvas_.rect(box, style, tooltip(tensor, place));
      canvas_.footnote(box, tensor.name, R"(fill="#5b2a86")");
      return;
    }
    canvas_.rect(box, style, tooltip(tensor, place));
    if (block.kind == ArenaBlock::Kind::kInPlace && box.width >= 20 && box.height >= 14) {
      // An arrowhead from the input that it replaces.
      canvas_.path(cat("M", with_one_decimal(box.x), " ", with_one_decimal(box.center_y() - 5),
                       "l6 5l-6 5z"),
                   R"(fill="#b36b00" pointer-events="none")");
      box.x += 5;
      box.width -= 5;
    }
    canvas_.label(box, tensor.name, {tensor.shape.to_string(), size_in_words(tensor)});
  }

  std::string tooltip(const ExplainedTensor& tensor, std::string_view place) const {
    const auto name_of = [](const ExplainedTensor& named) {
      return named.name.empty() ? "a temporary" : abbreviated_name(named.name, kNameInTooltip);
    };
    const ArenaBlock life = lifetime_block(plan_, tensor);
    const std::size_t first = life.begin / 2;
    const std::size_t last = life.end / 2 - 1;
    std::string text =
        cat(name_of(tensor), "\n", dtype_and_shape(tensor), "\n",
            tensor.bytes > 0 ? cat(tensor.bytes, " bytes ") : "", place, "\n",
            first == last ? cat("kernel ", first) : cat("kernels ", first, " to ", last));
    const bool is_view = tensor.sharing == ExplainedTensor::Sharing::kView;
    if (tensor.sharing != ExplainedTensor::Sharing::kNone) {
      text += cat(is_view ? "\na view of " : "\nwritten over ",
                  name_of(explained_tensor(plan_, tensor.shares_with)));
    }
    if (is_view || plan_.kernels.empty() || plan_.kernels[first].nodes.empty()) return text;
    const std::vector<ExplainedNode>& nodes = plan_.kernels[first].nodes;
    const auto named = std::find_if(nodes.begin(), nodes.end(), [&](const ExplainedNode& node) {
      return node.name == tensor.name;
    });
    const ExplainedNode& node = named != nodes.end() ? *named : nodes.back();
    return cat(text, "\nfrom ",
               abbreviated_name(node.file.empty() ? node.location.to_string() : node.file,
                                kNameInTooltip));
  }

  void draw_fullest_kernel() {
    const FullestKernel fullest = fullest_kernel(plan_, blocks_);
    const double x = x_of(2 * fullest.index + 1);
    // A wide column gets a bar above it, which hides nothing. A narrow one gets a faint line.
    const double width = std::max(column_width(), 3.0);
    if (width > 8) {
      canvas_.rect({x - width / 2, plot_.y - 3, width, 3}, R"(class="peak" fill="#c81e3a")");
    } else {
      canvas_.rect({x - width / 2, plot_.y, width, plot_.height},
                   R"(class="peak" fill="#c81e3a" fill-opacity="0.45" pointer-events="none")");
    }
    canvas_.path(cat("M", with_one_decimal(x), " ", with_one_decimal(plot_.y - 2), "l-5 -8h10z"),
                 R"(fill="#c81e3a")");
    const std::string words =
        cat("fullest: ", format_bytes(fullest.bytes), " in use at kernel ", fullest.index);
    const double half = SvgCanvas::text_width(words) / 2;
    canvas_.text(std::clamp(x, plot_.x + half, plot_.right() - half), plot_.y - 20, words,
                 R"(fill="#c81e3a" text-anchor="middle")");
  }

  // The tensors that have a buffer of their own, largest first.
  std::vector<std::size_t> own_buffers() const {
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < plan_.tensors.size() && !plan_.kernels.empty(); ++i) {
      const ExplainedTensor& tensor = plan_.tensors[i];
      if (tensor.place == ExplainedTensor::Place::kOwnBuffer &&
          tensor.sharing != ExplainedTensor::Sharing::kView) {
        indices.push_back(i);
      }
    }
    std::stable_sort(indices.begin(), indices.end(), [&](std::size_t a, std::size_t b) {
      return plan_.tensors[a].bytes > plan_.tensors[b].bytes;
    });
    return indices;
  }

  // A bar for each one's lifetime. Its height is not to scale.
  void draw_own_buffers(const std::vector<std::size_t>& indices) {
    if (indices.empty()) return;
    const HashSet<int> results(plan_.results.begin(), plan_.results.end());
    y_ += 14;
    canvas_.text(kPlotLeft - 8, y_ + kTextLine / 2, "outside", kAxisTextRight);
    for (std::size_t row = 0; row < std::min(indices.size(), kOutsideRows); ++row) {
      const ExplainedTensor& tensor = plan_.tensors[indices[row]];
      const bool is_result = results.contains(static_cast<int>(indices[row]));
      const ArenaBlock life = lifetime_block(plan_, tensor);
      const SvgBox bar = {x_of(life.begin), y_, std::max(x_of(life.end) - x_of(life.begin), 2.0),
                          kTextLine};
      canvas_.rect(bar, kOutsideLook.style, tooltip(tensor, "in a buffer of its own"));
      const std::string size = size_in_words(tensor);
      const std::string words =
          cat(is_result ? "result " : "", SvgCanvas::fitted_name(tensor.name, 150),
              tensor.name.empty() ? "(" : " (", size == "?" ? "size varies" : size, ")");
      const double width = SvgCanvas::text_width(words) + 6;
      if (width <= bar.width) {
        canvas_.text(bar.center_x(), bar.center_y(), words, SvgCanvas::kLabelStyle);
      } else if (width <= bar.x - kPlotLeft) {
        canvas_.text(bar.x - 6, bar.center_y(), words, R"(text-anchor="end")");
      } else {
        canvas_.text(bar.right() + 6, bar.center_y(), words);
      }
      y_ += kTextLine + 3;
    }
    if (indices.size() > kOutsideRows) {
      canvas_.text(kPlotLeft + kPlotWidth, y_ + kTextLine / 2,
                   cat("and ", indices.size() - kOutsideRows, " more, smaller or of unknown size"),
                   kAxisTextRight);
      y_ += kTextLine + 3;
    }
  }

  // Names each kernel if there is room, level or slanted. Otherwise numbers every 2nd, 5th, 10th...
  void draw_kernel_axis() {
    constexpr double kLongestOp = 130;
    std::vector<std::string> ops;
    double widest = 0;
    double previous = 0;
    bool is_level = true;
    for (std::size_t i = 0; i < plan_.kernels.size() && column_width() >= 20; ++i) {
      ops.push_back(SvgCanvas::fitted_name(plan_.kernels[i].op, kLongestOp));
      const double width = SvgCanvas::text_width(ops.back());
      is_level = is_level && (previous + width) / 2 + 4 <= column_width();
      widest = std::max(widest, width);
      previous = width;
    }
    is_level = is_level && previous / 2 <= column_width() / 2 + kPictureMargin;
    const double number_width =
        SvgCanvas::text_width(cat(plan_.kernels.size())) * (ops.empty() ? 2.5 : 1);
    std::size_t spacing = 1;
    for (int i = 0; static_cast<double>(spacing) * column_width() < number_width; ++i) {
      spacing = i % 3 == 1 ? spacing / 2 * 5 : spacing * 2;
    }
    canvas_.line(kPlotLeft, y_, kPlotLeft + kPlotWidth, y_, kAxisLine);
    canvas_.text(kPlotLeft - 16, y_ + 16, "kernel", kAxisTextRight);
    for (std::size_t i = 0; i < plan_.kernels.size(); i += spacing) {
      const double x = x_of(2 * i + 1);
      canvas_.line(x, y_, x, y_ + 5, kAxisLine);
      canvas_.text(x, y_ + 16, cat(i), kAxisTextMiddle);
      if (ops.empty()) continue;
      canvas_.text(x, y_ + 32, ops[i],
                   is_level ? std::string(R"(text-anchor="middle")")
                            : cat(R"(text-anchor="end")", SvgCanvas::rotation(-45, x, y_ + 32)));
    }
    y_ += 28 + (ops.empty() ? 0 : kTextLine) + (is_level ? 0 : 0.7 * widest);
  }

  const Explanation& plan_;
  const PanelSize& size_;
  SvgCanvas& canvas_;
  std::vector<ArenaBlock> blocks_;
  double y_;
  SvgBox plot_;
  std::size_t merged_ = 0;  // How many blocks have no rectangle of their own.
};

struct RegionArena {
  const Explanation* plan = nullptr;
  std::string title;  // "body of kernel 3 (While)"
};

// The regions at any depth that have an arena, outermost first.
std::vector<RegionArena> region_arenas(const Explanation& step) {
  constexpr std::size_t kLongestTitle = 80;
  std::vector<RegionArena> all = {{&step, ""}};
  for (std::size_t next = 0; next < all.size(); ++next) {
    const RegionArena outer = all[next];
    for (std::size_t i = 0; i < outer.plan->kernels.size(); ++i) {
      const ExplainedKernel& kernel = outer.plan->kernels[i];
      for (const ExplainedRegion& region : kernel.regions) {
        const std::string title = cat(outer.title, outer.title.empty() ? "" : " / ", "kernel ", i,
                                      " (", kernel.op, "), ", region.name);
        all.push_back({&region.plan, abbreviated_name(title, kLongestTitle)});
      }
    }
  }
  std::erase_if(all, [&](const RegionArena& region) {
    return region.plan == &step || region.plan->arena_bytes == 0;
  });
  return all;
}

}  // namespace

void Explanation::write_svg(std::ostream& out) const {
  constexpr std::string_view kTitle = "Where each tensor lives, and for how long";
  const FloatMode mode;
  SvgCanvas canvas;
  double y = ArenaPanel(*this, kStepPanel, canvas, kPictureMargin - 4).draw(kTitle);
  const std::vector<RegionArena> regions = region_arenas(*this);
  for (std::size_t i = 0; i < std::min(regions.size(), kRegionPanels); ++i) {
    canvas.line(kPictureMargin, y + 12, kPictureWidth - kPictureMargin, y + 12,
                R"(stroke="#d9dee3")");
    y = ArenaPanel(*regions[i].plan, kRegionPanel, canvas, y + 24)
            .draw("Inside " + regions[i].title);
  }
  if (regions.size() > kRegionPanels) {
    canvas.text(kPictureMargin, y + kTextLine,
                cat("Not shown: the arenas of ",
                    count_with_noun(regions.size() - kRegionPanels, "more region"), "."),
                kMutedText);
    y += 1.5 * kTextLine;
  }
  const std::string text = canvas.document(kPictureWidth, y + kPictureMargin - 8, kTitle);
  out.write(text.data(), static_cast<std::streamsize>(text.size()));
}

}  // namespace kiln
