"""tf.image."""

import numpy as np
import tensorflow as tf

from tools.oracle.sweep import function, integers, numbers

im = tf.image
IMAGE, GRAY = numbers(12, 14, 3, low=0), numbers(12, 14, 1, low=0)
BYTES = integers(16, 16, 3, high=255, dtype=np.uint8)
SEED = (1, 2)


def boxes(*shape):
    def draw(t, batch):
        corners = t.array((batch, *shape, 2), low=0, high=0.5)
        return np.concatenate([corners, corners + t.array(corners.shape, low=0.2, high=0.5)], -1)

    return draw


def encoded(encode):
    return lambda t, batch: np.array([encode(x).numpy() for x in BYTES(t, batch)], object)


def each(decode):
    return lambda files: tf.map_fn(decode, files, fn_output_signature=tf.uint8)


OF_IMAGE = {
    "adjust_brightness": lambda x: im.adjust_brightness(x, 0.2),
    "adjust_contrast": lambda x: im.adjust_contrast(x, 1.5),
    "adjust_gamma": lambda x: im.adjust_gamma(x, 0.7, 2),
    "adjust_hue": lambda x: im.adjust_hue(x, 0.3),
    "adjust_saturation": lambda x: im.adjust_saturation(x, 0.6),
    "central_crop": lambda x: im.central_crop(x, 0.5),
    "convert_image_dtype": lambda x: im.convert_image_dtype(x, tf.uint8, saturate=True),
    "crop_to_bounding_box": lambda x: im.crop_to_bounding_box(x, 1, 2, 5, 6),
    "extract_patches": lambda x: im.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME"),
    "pad_to_bounding_box": lambda x: im.pad_to_bounding_box(x, 1, 2, 15, 18),
    "resize_with_crop_or_pad": lambda x: im.resize_with_crop_or_pad(x, 8, 18),
    "resize_with_pad": lambda x: im.resize_with_pad(x, 9, 9),
    "resize-keep_aspect": lambda x: im.resize(x, (7, 7), preserve_aspect_ratio=True),
    "resize-antialias": lambda x: im.resize(x, (5, 6), antialias=True),
    "rot90": lambda x: im.rot90(x, 3),
    "stateless_random_brightness": lambda x: im.stateless_random_brightness(x, 0.3, SEED),
    "stateless_random_contrast": lambda x: im.stateless_random_contrast(x, 0.5, 1.5, SEED),
    "stateless_random_crop": lambda x: im.stateless_random_crop(x[0], (4, 5, 3), SEED),
    "stateless_random_flip_left_right": lambda x: im.stateless_random_flip_left_right(x, SEED),
    "stateless_random_hue": lambda x: im.stateless_random_hue(x, 0.3, SEED),
    "stateless_random_saturation": lambda x: im.stateless_random_saturation(x, 0.5, 1.5, SEED),
}
for name in """flip_left_right flip_up_down hsv_to_rgb image_gradients per_image_standardization
        rgb_to_grayscale rgb_to_hsv rgb_to_yiq rgb_to_yuv sobel_edges total_variation transpose
        yiq_to_rgb yuv_to_rgb""".split():
    OF_IMAGE[name] = getattr(im, name)
for method in "area bicubic bilinear gaussian lanczos3 lanczos5 mitchellcubic nearest".split():
    OF_IMAGE[f"resize-{method}"] = lambda x, method=method: im.resize(x, (7, 19), method)

ENTRIES = {name: function(compute, IMAGE) for name, compute in OF_IMAGE.items()} | {
    "grayscale_to_rgb": function(im.grayscale_to_rgb, GRAY),
    "psnr": function(lambda a, b: im.psnr(a, b, 1), IMAGE, IMAGE),
    "ssim": function(lambda a, b: im.ssim(a, b, 1), IMAGE, IMAGE),
    "ssim_multiscale": function(
        lambda a, b: im.ssim_multiscale(a, a + b / 4, 1, (0.4, 0.6), filter_size=3), IMAGE, IMAGE
    ),
    "crop_and_resize": function(
        lambda x, b: im.crop_and_resize(x, b, tf.range(tf.shape(x)[0]), (4, 5)), IMAGE, boxes()
    ),
    "extract_glimpse": function(
        lambda x, at: im.extract_glimpse(x, (3, 3), at), IMAGE, numbers(2, low=-0.3, high=0.3)
    ),
    "draw_bounding_boxes": function(
        lambda x, b: im.draw_bounding_boxes(x, b, [[1.0, 0, 0]]), IMAGE, boxes(2)
    ),
    "non_max_suppression": function(
        lambda b, s: im.non_max_suppression(b[-1], s[-1], 5, 0.3), boxes(12), numbers(12)
    ),
    "non_max_suppression_with_scores": function(
        lambda b, s: im.non_max_suppression_with_scores(b[-1], s[-1], 5, 0.5, 0.0, 0.5),
        boxes(12),
        numbers(12),
    ),
    "non_max_suppression_padded": function(
        lambda b, s: im.non_max_suppression_padded(b, s, 5, 0.3, pad_to_max_output_size=True),
        boxes(12),
        numbers(12, low=0),
    ),
    "non_max_suppression_overlaps": function(
        lambda o, s: im.non_max_suppression_overlaps(o[-1], s[-1], 4), numbers(8, 8), numbers(8)
    ),
    "combined_non_max_suppression": function(
        lambda b, s: tuple(im.combined_non_max_suppression(b, s, 3, 5, 0.3)),
        boxes(9, 1),
        numbers(9, 2),
    ),
    "decode_png": function(each(im.decode_png), encoded(im.encode_png)),
    "decode_jpeg": function(each(im.decode_jpeg), encoded(im.encode_jpeg)),
    "decode_image": function(each(im.decode_image), encoded(im.encode_png)),
    "decode_and_crop_jpeg": function(
        each(lambda file: im.decode_and_crop_jpeg(file, [1, 2, 8, 9])), encoded(im.encode_jpeg)
    ),
    "extract_jpeg_shape": function(lambda x: im.extract_jpeg_shape(x[0]), encoded(im.encode_jpeg)),
    "encode_png": function(lambda x: im.decode_png(im.encode_png(x[0])), BYTES),
    "adjust_jpeg_quality": function(lambda x: im.adjust_jpeg_quality(x[0], 60), BYTES),
}
