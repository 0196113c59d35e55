# The sessions of the case 'threads=1', as they were measured.
import os

os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')

import onnxruntime as ort

ort.disable_telemetry_events()  # On Windows the variable has no effect.

sessions = {}
run_options = {}

# 'm' ran on ONNX Runtime '1.32.0'.
# Threads sending requests: 1. Buffers were bound in host memory.
options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry('session.record_ep_graph_assignment_info', '1')
providers = [('CPUExecutionProvider', {})]
model = '/tmp/example/square.onnx'
sessions['m'] = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
sessions['m'].disable_fallback()
run_options['m'] = ort.RunOptions()

# outputs = sessions[name].run(None, inputs, run_options[name])
