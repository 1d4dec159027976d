"""Helpers for data, images, downloads, plots and progress."""

from kerasish._engine.core.dtypes import standardize_dtype
from kerasish._progress import (
    Progbar,
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from kerasish._registry import (
    CustomObjectScope,
    custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
    serialize_keras_object,
)
from kerasish.backend import clear_session
from kerasish.random import set_random_seed
from kerasish.utils.arrays import normalize, pad_sequences, to_categorical
