"""The ops of a random graph that work on images."""
import tensorflow.compat.v1 as tf

from seeded_graph import dims, size_of


def as_image(x):
    shape = dims(x)
    if len(shape) < 4:
        return tf.reshape(x, shape[:1] + [1] * (4 - len(shape)) + shape[1:])
    return x if len(shape) == 4 else tf.reshape(x, shape[:3] + [size_of(shape[3:])])


def in_layout(nchw, op, x):
    return tf.transpose(op(tf.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1]) if nchw else op(x)


def window_attrs(nchw, strides, dilations, padding):
    def ordered(sides, other):
        return [other, other, *sides] if nchw else [other, *sides, other]
    attrs = dict(strides=ordered(strides, 1), dilations=ordered(dilations, 1),
                 data_format="NCHW" if nchw else "NHWC", padding=padding)
    if not isinstance(padding, str):
        attrs.update(padding="EXPLICIT", explicit_paddings=sum(ordered(padding[1:3], [0, 0]), []))
    return attrs


def dilated(kernel, dilations):
    """Puts zeros between the taps."""
    if dilations == [1, 1]:
        return kernel
    (height, width, *channels), (down, across) = dims(kernel), dilations
    kernel = tf.pad(tf.reshape(kernel, [height, 1, width, 1, size_of(channels)]),
                    [[0, 0], [0, down - 1], [0, 0], [0, across - 1], [0, 0]])
    kernel = tf.reshape(kernel, [height * down, width * across, *channels])
    return kernel[:(height - 1) * down + 1, :(width - 1) * across + 1]


def padded_first(x, padding):
    return (x, padding) if isinstance(padding, str) else (tf.pad(x, padding), "VALID")


class ImageOps:
    """A part of RandomGraph."""

    def pair(self, least, most):
        return [self.between(least, most), self.between(least, most)]

    def window(self, x, depthwise=False):
        taps = self.pick(*[[3, 3]] * 3, [1, 1], self.pair(1, 5), self.pair(1, 7))
        strides = self.pick(*[[1, 1]] * 3, [2, 2], self.pair(1, 4))
        dilations = self.pick(*[[1, 1]] * 3, [2, 2], self.pair(1, 3))
        if depthwise:
            strides = [strides[0]] * 2
        # The zero taps of a reference would meet the special values' infinities.
        if depthwise or self.mode == "special":
            dilations = [1, 1]
        padding = self.pick("SAME", "SAME", "VALID",
                            [[0, 0], self.pair(0, 4), self.pair(0, 4), [0, 0]])
        for axis in range(2):
            room = dims(x)[1 + axis] + (0 if isinstance(padding, str) else sum(padding[1 + axis]))
            if (taps[axis] - 1) * dilations[axis] + 1 > room:
                padding = "SAME"
        return taps, strides, dilations, padding

    def op_conv(self, x):
        x = as_image(x)
        if self.chance(.2):
            x = tf.pad(x, [[0, 0], self.pair(0, 3), self.pair(0, 3), [0, 0]])
        taps, strides, dilations, padding = self.window(x)
        channels = dims(x)[3]
        groups = self.pick(1, 1, self.pick(*(n for n in range(1, 9) if channels % n == 0)))
        out = self.channels() if groups == 1 else groups * self.pick(1, 2, 3, 8, 17)
        if self.mode == "special" and taps != [1, 1] and out >= 8:
            out = groups  # Winograd's methods spread a NaN over its tile.
        shape = [*taps, channels // groups, out]
        kernel, nchw = self.weight(shape, max(size_of(shape[:3]), 1) ** -.5), self.chance(.2)
        if self.is_model:
            attrs = window_attrs(nchw, strides, dilations, padding)
            return self.tail(in_layout(
                nchw, lambda x: tf.raw_ops.Conv2D(input=x, filter=kernel, **attrs), x))
        x, padding = padded_first(x, padding)
        pairs = zip(tf.split(x, groups, 3), tf.split(dilated(kernel, dilations), groups, 3))
        return self.tail(
            tf.concat([tf.nn.conv2d(*pair, [1, *strides, 1], padding) for pair in pairs], 3))

    def op_atrous(self, x):
        x, taps, rates = as_image(x), self.pair(1, 3), [self.between(1, 4), self.between(2, 3)]
        channels, padding = dims(x)[3], self.pick("SAME", "VALID")
        if self.chance(.5):
            kernel = self.weight([*taps, channels, self.pick(1, 2)], .4)
            return self.tail(tf.nn.depthwise_conv2d(x, kernel, [1] * 4, padding, rates))
        kernel = self.weight([*taps, channels, self.pick(3, 8, 15)], (4 * channels) ** -.5)
        return self.tail(tf.nn.convolution(x, kernel, padding, dilation_rate=rates))

    def op_depthwise(self, x):
        x = as_image(x)
        taps, strides, dilations, padding = self.window(x, depthwise=True)
        kernel = self.weight([*taps, dims(x)[3], self.pick(1, 1, 1, 2, 3, 8, 9)],
                             size_of(taps) ** -.5)
        nchw = self.chance(.2) and self.is_model
        if not self.is_model:
            x, padding = padded_first(x, padding)
        attrs = window_attrs(nchw, strides, dilations, padding)
        return self.tail(in_layout(
            nchw, lambda x: tf.raw_ops.DepthwiseConv2dNative(input=x, filter=kernel, **attrs), x))

    def op_deconv(self, x):
        x = as_image(x)
        batch, *sides, channels = dims(x)
        taps, strides, dilations, padding = self.window(x)
        padding = "SAME" if padding == "SAME" else "VALID"
        sides = [(side - 1) * stride + self.between(1, stride)
                 + (count - 1) * dilation * (padding == "VALID")
                 for side, stride, count, dilation in zip(sides, strides, taps, dilations)]
        out = min(self.channels(), 7) if self.mode == "special" else self.channels()
        kernel = self.weight([*taps, out, channels], (size_of(taps) * channels) ** -.5)
        nchw = self.chance(.2) and self.is_model
        if not self.is_model:
            kernel, dilations = dilated(kernel, dilations), [1, 1]
        return self.tail(in_layout(nchw, lambda x: tf.raw_ops.Conv2DBackpropInput(
            input_sizes=[batch, out, *sides] if nchw else [batch, *sides, out], filter=kernel,
            out_backprop=x, **window_attrs(nchw, strides, dilations, padding)), x))

    def op_batch_norm(self, x):
        x = as_image(x)
        channels, nchw = dims(x)[3:], self.chance(.2)
        training = self.chance(.5) and size_of(dims(x)[:3]) > 4
        scale, offset = self.weight(channels), self.weight(channels)
        moments = [tf.constant(self.values(channels, positive=each)) for each in (False, True)]
        if self.is_model:
            return in_layout(nchw, lambda x: tf.nn.fused_batch_norm(
                x, scale, offset, *([None] * 2 if training else moments), 1e-3,
                "NCHW" if nchw else "NHWC", training)[0], x)
        mean, variance = tf.nn.moments(x, [0, 1, 2]) if training else moments
        return (x - mean) * (tf.rsqrt(variance + 1e-3) * scale) + offset

    def op_pool(self, x):
        x, window, strides = as_image(x), self.pair(1, 4), self.pair(1, 4)
        fits = window[0] <= dims(x)[1] and window[1] <= dims(x)[2]
        padding = self.pick("SAME", "VALID") if fits else "SAME"
        pool = tf.nn.avg_pool if self.mode == "special" or self.chance(.5) else tf.nn.max_pool
        if pool is tf.nn.max_pool and self.chance(.5):
            x = tf.nn.relu(x)
        nchw = self.chance(.2) and self.is_model
        return in_layout(
            nchw, lambda x: pool(x, window, strides, padding, "NCHW" if nchw else "NHWC"), x)

    def op_resize(self, x):
        x, size, grid = as_image(x), self.pair(1, 20), self.pick("plain", "corners", "centers")
        y = self.pick(tf.image.resize_bilinear, tf.image.resize_nearest_neighbor)(
            x, size, align_corners=grid == "corners", half_pixel_centers=grid == "centers")
        if self.chance(.3) and not self.depth and self.mode == "forward":
            resized = tf.image.resize_bilinear(x, [size[0] + 1, size[1]])
            self.outside_loss.append(tf.argmax(resized, 3))
        return tf.cast(y, x.dtype)
