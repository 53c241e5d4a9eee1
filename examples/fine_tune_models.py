"""Writes the two Keras 3 models that fine_tune.cc takes, as FOLDER/sharpener and FOLDER/features.

Both take RGB images from 0 to 1. The sharpener is trained here for a moment, on other pictures
and another loss than fine_tune's, and so stands in for a model that you already have.
"""
import argparse
from pathlib import Path
from typing import Any, Optional

import keras
import tensorflow as tf
from tensorflow.python.saved_model import fingerprinting_utils

IMAGES = tf.TensorSpec([None, None, None, 3], tf.float32, name="images")


def make_sharpener(width: int) -> Any:
    images = keras.Input((None, None, 3))
    x = keras.layers.Conv2D(width, 5, padding="same", activation="relu", name="stem")(images)
    x = keras.layers.Conv2D(width, 3, padding="same", use_bias=False, name="body")(x)
    x = keras.layers.BatchNormalization(momentum=0.9, name="norm")(x)
    x = keras.layers.Dropout(0.05, seed=1)(keras.layers.ReLU()(x))
    detail = keras.layers.Conv2D(3, 3, padding="same", kernel_initializer="zeros", name="head")(x)
    return keras.Model(images, images + detail)


def pretrain(sharpener: Any) -> None:
    blocks = tf.image.resize(tf.random.uniform([512, 5, 5, 3]), [32, 32], "nearest")
    blurred = tf.image.resize(tf.image.resize(blocks, [16, 16], "area"), [32, 32])
    sharpener.compile("adam", "mse")
    sharpener.fit(blurred, blocks, batch_size=8, epochs=2, verbose=0)


def make_features(weights: Optional[str]) -> Any:
    vgg = keras.applications.VGG19(include_top=False, weights=weights)
    layers = keras.Model(vgg.input, {name: vgg.get_layer(name).output
                                     for name in ("block1_conv2", "block2_conv1")})
    images = keras.Input((None, None, 3))
    return keras.Model(images, layers(keras.applications.vgg19.preprocess_input(images * 255)))


def export(model: Any, folder: Path, for_training: bool) -> None:
    """Writes a SavedModel. Keras's own model.export() would write only the first endpoint."""
    # The fingerprint is optional, and writing it crashes conda-forge's TensorFlow 2.19.
    fingerprinting_utils.write_fingerprint = lambda *_: None
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda images: model(images, training=False), [IMAGES])
    if for_training:
        archive.add_endpoint("training", lambda images: model(images, training=True), [IMAGES])
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vgg19", metavar="WEIGHTS",
                        help="'imagenet', which Keras downloads, or a file; by default, random")
    arguments = parser.parse_args()
    keras.utils.set_random_seed(1)
    sharpener = make_sharpener(width=16)
    pretrain(sharpener)
    sharpener.get_layer("stem").trainable = False  # Kiln leaves a frozen layer as it is.
    export(sharpener, arguments.folder / "sharpener", for_training=True)
    export(make_features(arguments.vgg19), arguments.folder / "features", for_training=False)
    print(f"Wrote {arguments.folder / 'sharpener'} and {arguments.folder / 'features'}")


if __name__ == "__main__":
    main()
