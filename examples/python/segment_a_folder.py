"""Lesson 3: each image has its own size, so a resize and an argmax are built for each."""
import argparse

import numpy as np
import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fix", action="store_true", help="make the size a tensor, and finalize")
parser.add_argument("--iterations", type=int, default=100)
options = parser.parse_args()
tf.disable_v2_behavior()
random = np.random.RandomState(0)

image = tf.placeholder(tf.float32, [1, None, None, 3])
hidden = tf.nn.relu(tf.nn.conv2d(image, random.randn(3, 3, 3, 16), [1, 2, 2, 1], "SAME"))
logits = tf.nn.conv2d(hidden, random.randn(3, 3, 16, 4), [1, 2, 2, 1], "SAME")
if options.fix:
    scores = tf.image.resize_bilinear(logits, tf.shape(image)[1:3], align_corners=True)
    mask = tf.argmax(scores, 3)
    tf.get_default_graph().finalize()

photos = [random.uniform(-1, 1, [1, 32 + 8 * i, 64 - 8 * i, 3]).astype("f") for i in range(4)]
pixels = np.zeros(4, int)
with tf.Session() as session:
    for i in range(options.iterations):
        photo = photos[i % len(photos)]
        if not options.fix:
            scores = tf.image.resize_bilinear(logits, photo.shape[1:3], align_corners=True)  # leaks
            mask = tf.argmax(scores, 3)  # leaks
        pixels += np.bincount(session.run(mask, {image: photo}).ravel(), minlength=4)
print("pixels of each class:", pixels)
