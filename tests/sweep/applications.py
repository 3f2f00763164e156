"""The smallest member of each family of keras.applications, on small images."""

import functools

from keras import applications

from tools.oracle.write_models import write_classifier

# Whether each rescales pixels from 0..255 itself.
TAKES_BYTES = {
    "ConvNeXtTiny": True,
    "DenseNet121": False,
    "EfficientNetB0": True,
    "EfficientNetV2B0": True,
    "InceptionResNetV2": False,
    "InceptionV3": False,
    "MobileNet": False,
    "MobileNetV2": False,
    "MobileNetV3Small": True,
    "NASNetMobile": False,
    "ResNet50": False,
    "ResNet50V2": False,
    "VGG16": False,
    "Xception": False,
}

ENTRIES = {
    name: functools.partial(
        write_classifier,
        functools.partial(getattr(applications, name), weights=None, input_shape=(128, 128, 3)),
        takes_bytes=takes_bytes,
    )
    for name, takes_bytes in TAKES_BYTES.items()
}
