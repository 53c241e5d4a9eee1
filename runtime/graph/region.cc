#include "runtime/graph/region.h"

#include <algorithm>

namespace kiln {

std::vector<std::shared_ptr<const Region>> regions_of(const OpDef& op, const Attrs& attrs) {
  std::vector<std::shared_ptr<const Region>> regions;
  if (!op.traits.has_regions) return regions;
  for (const Attr& attr : attrs) {
    if (attr.value.kind() != AttrValue::Kind::kObject) continue;
    if (auto region = std::dynamic_pointer_cast<const Region>(attr.value.as_object())) {
      regions.push_back(std::move(region));
    }
  }
  std::ranges::sort(regions, {}, &Region::position);
  return regions;
}

}  // namespace kiln
