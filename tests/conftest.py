from components import runtime
from components.shared_options import RuntimeOptions

# Before any test imports TensorFlow, so that tests get the kernels that a run does.
runtime.start_tensorflow(RuntimeOptions())
