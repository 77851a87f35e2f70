"""A data set's COCO or YOLO files: reading them, matching them to its images, and writing them again."""

from ._coco import coco_files
from ._instances import DataSet, Instance, Labelled, box_around
from ._masks import mask_of, runs_of
from ._read import read_labels
from ._yolo import cells_in, yolo_classes, yolo_description, yolo_files, yolo_label_name, yolo_layout, yolo_rows

__all__ = [
    "DataSet",
    "Instance",
    "Labelled",
    "box_around",
    "cells_in",
    "coco_files",
    "mask_of",
    "read_labels",
    "runs_of",
    "yolo_classes",
    "yolo_description",
    "yolo_files",
    "yolo_label_name",
    "yolo_layout",
    "yolo_rows",
]
