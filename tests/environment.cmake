# CTest reads this before it runs any test, so every test inherits these variables.

# Checks the planner's IR after each pass.
set(ENV{KILN_VERIFY_PLANS} 1)
