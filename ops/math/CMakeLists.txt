# Elementwise ops and reductions.
target_sources(kiln PRIVATE
  activations.cc add_n.cc arg_extreme.cc arithmetic.cc bias.cc cast.cc check_numerics.cc clip.cc
  composites.cc derivatives.cc division.cc elementwise.cc fuse_chains.cc logic.cc math_ops.cc
  operators.cc program.cc reducer.cc reductions.cc scan.cc segments.cc tiling.cc unary.cc
  unbroadcast.cc)

# Matrix products.
target_sources(kiln PRIVATE einsum.cc fused_product.cc matmul.cc matmul_kernel.cc)
