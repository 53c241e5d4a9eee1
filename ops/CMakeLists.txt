target_sources(kiln PRIVATE attr_choice.cc builder.cc operand.cc registry.cc)

# One folder a family of ops.
add_subdirectory(array)
add_subdirectory(autodiff)
add_subdirectory(custom)
add_subdirectory(control)
add_subdirectory(kernels)
add_subdirectory(image)
add_subdirectory(math)
add_subdirectory(nn)
add_subdirectory(random)
add_subdirectory(state)
add_subdirectory(train)
