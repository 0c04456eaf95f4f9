"""One shuffled epoch of the photos as uint8[64,224,224,3], randomly cropped, scaled and flipped.

Usage: image_peers.py tf|pillow|dscli DATA OUT, where DATA is what prep_workloads.py wrote, and OUT
a folder with photos.tfrecord. It prints the seconds of work, imports excluded, and the count.
"""

import sys
import time
from pathlib import Path

side, data, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
shard = str(out / "photos.tfrecord")


def with_tf():
    """Its scaling is bilinear, without antialiasing, and it decodes only the crop.

    Many of its runs take half as long again as its best, so it needs several.
    """
    import tensorflow as tf

    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def augment(payload):
        record = tf.io.parse_single_example(payload, features)
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(record["image"]),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([corner[:2], size[:2]], 0)
        image = tf.io.decode_and_crop_jpeg(record["image"], window, channels=3)
        image = tf.image.random_flip_left_right(tf.image.resize(image, (224, 224)))
        return tf.cast(image, tf.uint8), record["label"]

    def work():
        records = tf.data.TFRecordDataset(shard).shuffle(1000).map(augment, tf.data.AUTOTUNE)
        return sum(len(labels) for _, labels in records.batch(64).prefetch(2).as_numpy_iterator())

    return work


def pillow_batch(numbered_paths):
    """What torchvision's RandomResizedCrop does in a DataLoader's worker."""
    import numpy as np
    from PIL import Image

    rng, images = np.random.default_rng(numbered_paths[0]), []
    for path in numbered_paths[1]:
        image, width, height = Image.open(path).convert("RGB"), np.inf, np.inf
        while width > image.width or height > image.height:
            area = rng.uniform(0.08, 1) * image.width * image.height
            ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
            width, height = int((area * ratio) ** 0.5), int((area / ratio) ** 0.5)
        x, y = rng.integers(image.width - width + 1), rng.integers(image.height - height + 1)
        crop = image.crop((x, y, x + width, y + height))
        pixels = np.asarray(crop.resize((224, 224), Image.BILINEAR))
        images.append(pixels[:, ::-1] if rng.random() < 0.5 else pixels)
    return np.stack(images)


def with_pillow():
    from concurrent.futures import ProcessPoolExecutor

    import numpy as np
    import PIL.Image  # noqa: F401

    def work():
        paths = np.random.default_rng(0).permutation(sorted(map(str, data.glob("photos/*/*"))))
        batches = np.split(paths, range(64, len(paths), 64))
        with ProcessPoolExecutor() as pool:
            return sum(map(len, pool.map(pillow_batch, enumerate(batches))))

    return work


def with_dscli():
    """It starts with an empty cache, so its time includes indexing the file."""
    import dscli.formats.images.records  # noqa: F401 (`resize` imports it at its first use)
    from dscli import Loader, read

    def work():
        photos = read(shard).select(keep="image,label")
        crops = photos.resize((224, 224), crop="random", flip=True, output_type="array")
        loader = Loader(crops, 64, remainder="pad", cache=out / "cache")
        return sum(int(batch["_valid"].sum()) for batch in loader)

    return work


if __name__ == "__main__":
    work = {"tf": with_tf, "pillow": with_pillow, "dscli": with_dscli}[side]()
    start = time.perf_counter()
    count = work()
    print(time.perf_counter() - start, count)
