"""How version 1 differs from version 2, by the dotted name under `tf`."""

_REDUCTION = "input_tensor axis keepdims name reduction_indices>axis keep_dims>keepdims"
_REDUCTIONS = ["all", "any", "logsumexp", "max", "mean", "min", "prod", "sum"]
_CHECK = "-data summarize message name"
_BINARY_CHECKS = ["equal", "greater", "greater_equal", "less", "less_equal", "none_equal"]
_UNARY_CHECKS = ["negative", "non_negative", "non_positive", "positive"]
_POOL = "value>input ksize strides padding data_format name input"

PARAMETERS = {
    **{f"math.reduce_{each}": _REDUCTION for each in _REDUCTIONS},
    **{f"debugging.assert_{each}": f"x y {_CHECK}" for each in _BINARY_CHECKS},
    **{f"debugging.assert_{each}": f"x {_CHECK}" for each in _UNARY_CHECKS},
    **{
        f"sparse.reduce_{each}": "sp_input axis keepdims reduction_axes>axis keep_dims>keepdims"
        for each in ("max", "sum")
    },
    **{
        f"sparse.segment_{each}": "data indices segment_ids name num_segments"
        for each in ("mean", "sqrt_n", "sum")
    },
    "boolean_mask": "tensor mask name axis",
    "convert_to_tensor": "value dtype name preferred_dtype>dtype_hint dtype_hint",
    "debugging.assert_all_finite": "t>x msg>message name x message",
    "debugging.assert_near": f"x y rtol atol {_CHECK}",
    "debugging.assert_rank": "x rank -data -summarize message name",
    "debugging.assert_rank_at_least": "x rank -data -summarize message name",
    "debugging.assert_rank_in": "x ranks -data -summarize message name",
    "debugging.assert_scalar": "tensor name message",
    "device": "device_name_or_function>device_name",
    "expand_dims": "input axis name dim>axis",
    "gather": "params indices -validate_indices name axis batch_dims",
    "gather_nd": "params indices name batch_dims",
    "image.crop_and_resize": "image boxes box_ind>box_indices crop_size method "
    "extrapolation_value name box_indices",
    "image.draw_bounding_boxes": "images boxes name colors",
    "image.sample_distorted_bounding_box": "image_size bounding_boxes seed seed2 "
    "min_object_covered aspect_ratio_range area_range max_attempts "
    "use_image_if_no_bounding_boxes name",
    "io.decode_csv": "records record_defaults field_delim use_quote_delim name na_value "
    "select_cols",
    "io.decode_raw": "input_bytes out_type little_endian name bytes>input_bytes",
    "io.parse_example": "serialized features name example_names",
    "io.parse_single_example": "serialized features name example_names",
    "math.argmax": "input axis name dimension>axis output_type",
    "math.argmin": "input axis name dimension>axis output_type",
    "math.confusion_matrix": "labels predictions num_classes dtype name weights",
    "math.count_nonzero": "input_tensor>input axis keepdims dtype name reduction_indices>axis "
    "keep_dims>keepdims input",
    "math.in_top_k": "predictions targets k name",
    "nn.avg_pool": _POOL,
    "nn.avg_pool2d": _POOL,
    "nn.conv1d": "value>input filters stride padding -use_cudnn_on_gpu data_format name input "
    "dilations",
    "nn.conv2d": "input filter>filters strides padding -use_cudnn_on_gpu data_format dilations "
    "name filters",
    "nn.depth_to_space": "input block_size name data_format",
    "nn.depthwise_conv2d": "input filter strides padding rate>dilations name data_format dilations",
    "nn.in_top_k": "predictions targets k name",
    "nn.max_pool": _POOL,
    "nn.moments": "x axes shift name keep_dims>keepdims keepdims",
    "nn.space_to_depth": "input block_size name data_format",
    "ones_like": "tensor>input dtype name -optimize",
    "pad": "tensor paddings mode name constant_values",
    "random.poisson": "lam shape dtype seed name",
    "shape": "input name out_type",
    "size": "input name out_type",
    "sparse.concat": "axis sp_inputs name expand_nonconcat_dim>expand_nonconcat_dims "
    "concat_dim>axis expand_nonconcat_dims",
    "sparse.split": "keyword_required sp_input num_split axis name split_dim>axis",
    "squeeze": "input axis name squeeze_dims>axis",
    "strings.length": "input name unit",
    "strings.reduce_join": "inputs axis keep_dims>keepdims separator name reduction_indices>axis "
    "keepdims",
    "strings.substr": "input pos len name unit",
    "strings.to_hash_bucket": "string_tensor>input num_buckets name input",
    "strings.to_number": "string_tensor>input out_type name input",
    "transpose": "a perm name conjugate",
    "zeros_like": "tensor>input dtype name -optimize",
}
"""Version 1's parameters in order. `a>b` is called `b` in version 2, and `-a` changes no value."""

MOVED = {
    **{f"reduce_{each}": f"math.reduce_{each}" for each in _REDUCTIONS},
    **{
        f"assert_{each}": f"debugging.assert_{each}"
        for each in [*_BINARY_CHECKS, *_UNARY_CHECKS, "rank"]
    },
    **{
        each: f"math.{each}"
        for each in [
            "argmax",
            "argmin",
            "ceil",
            "conj",
            "count_nonzero",
            "cumprod",
            "erf",
            "floordiv",
            "floormod",
            "imag",
            "is_finite",
            "is_inf",
            "is_nan",
            "log",
            "log1p",
            "logical_xor",
            "mod",
            "real",
            "reciprocal",
            "rint",
            "rsqrt",
            "segment_max",
            "segment_mean",
            "segment_sum",
            "squared_difference",
            "unsorted_segment_sum",
        ]
    },
    **{
        each: f"io.{each}"
        for each in [
            "FixedLenFeature",
            "FixedLenSequenceFeature",
            "SparseFeature",
            "VarLenFeature",
            "decode_base64",
            "decode_compressed",
            "decode_csv",
            "decode_raw",
            "encode_base64",
            "matching_files",
            "parse_example",
            "parse_single_example",
            "parse_single_sequence_example",
            "parse_tensor",
            "read_file",
            "serialize_tensor",
            "write_file",
        ]
    },
    **{f"random_{each}": f"random.{each}" for each in ["gamma", "normal", "shuffle", "uniform"]},
    **{f"string_{each}": f"strings.{each}" for each in ["join", "strip", "to_number"]},
    **{f"python_io.{each}": f"io.{each}" for each in ["TFRecordOptions", "TFRecordWriter"]},
    "gfile.Exists": "io.gfile.exists",
    "gfile.GFile": "io.gfile.GFile",
    "gfile.Glob": "io.gfile.glob",
    "gfile.IsDirectory": "io.gfile.isdir",
    "gfile.ListDirectory": "io.gfile.listdir",
    "gfile.MakeDirs": "io.gfile.makedirs",
    "gfile.Open": "io.gfile.GFile",
    "random_crop": "image.random_crop",
    "reduce_join": "strings.reduce_join",
    "regex_replace": "strings.regex_replace",
    "set_random_seed": "random.set_seed",
    "sparse_tensor_to_dense": "sparse.to_dense",
    "string_to_hash_bucket_fast": "strings.to_hash_bucket_fast",
    "truncated_normal": "random.truncated_normal",
}

REFUSED = {
    "image.extract_glimpse",
    *("data.Iterator", "autograph.to_graph", "math.bincount", "linalg.norm", "norm"),
    *("nn.conv3d", "nn.convolution", "nn.dilation2d", "nn.dropout", "nn.embedding_lookup"),
    *("nn.erosion2d", "nn.pool", "nn.separable_conv2d"),
}
"""These give other values than their namesakes in version 2, or take other arguments."""
