import signal

from components.core import runtime
from components.core.shared_options import RuntimeOptions

# Before any test imports TensorFlow, so that tests get the kernels that a run does.
runtime.start_tensorflow(RuntimeOptions())

# A shell's background job inherits an ignored SIGINT, and some tests interrupt a run with it.
signal.signal(signal.SIGINT, signal.default_int_handler)
