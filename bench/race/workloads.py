"""The names of the workloads, and the peers that each is timed in.

They are listed apart from their definitions so that the race's parent process imports no NumPy.
"""
RUNTIMES = {"kiln": "Kiln", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO",
            "xnnpack": "XNNPACK", "tensorflow": "TensorFlow", "xla": "XLA", "pytorch": "PyTorch"}
ALL_PEERS = [runtime for runtime in RUNTIMES if runtime != "kiln"]
# These run any inference workload from TensorFlow's files.
GRAPH_READERS = ["tensorflow", "openvino", "xnnpack"]

WRITTEN = ["add", "chain", "mlp_b1", "mlp_b256", "lstm", "segment", "vgg19_style", "resnet50",
           "mobilenet_v2"]  # In nets.py.
EXPORTED = ["efficientnet_b0", "mobilenet_v3", "densenet121", "convnext_tiny", "inception_v3",
            "bert_mini", "bert_any_length", "unet", "bilstm"]  # In keras_nets.py.
TRAINING = {  # In training_nets.py.
    "train_mlp": ["tensorflow", "xla", "pytorch"],
    "train_cnn": ["tensorflow", "xla", "pytorch"],
    "train_resnet": ["tensorflow", "xla"],
    "train_encoder": ["tensorflow", "xla"],
    "train_perceptual": ["tensorflow", "xla"],
    "unrolled_2": ["tensorflow", "xla"],
    "unrolled_32": ["tensorflow"],
}

PEERS = {name: [*GRAPH_READERS, "onnxruntime"] for name in WRITTEN}
PEERS |= {name: GRAPH_READERS for name in EXPORTED}
PEERS |= TRAINING
