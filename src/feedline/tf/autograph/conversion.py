"""Rewriting a function's source with diastatic-malt, which is AutoGraph without TensorFlow."""

import ast
import functools
import importlib
import inspect
import sysconfig
import types
from typing import Any

from malt.core import converter
from malt.impl import api
from malt.lang import directives
from malt.pyct import anno

from feedline.tf.errors import OperatorNotAllowedInGraphError

_LIBRARIES = {
    *("PIL", "absl", "feedline", "google", "jax", "malt", "matplotlib", "numpy", "pandas"),
    *("scipy", "tensorflow", "torch"),
}
"""Their functions hold no control flow on our tensors."""
_OPTIONS = converter.ConversionOptions(
    recursive=True, optional_features=converter.Feature.BUILTIN_FUNCTIONS
)
_LOOP_OPTIONS = "parallel_iterations", "swap_memory", "maximum_iterations", "shape_invariants"


def _move_loop_options(loop: ast.For | ast.While) -> None:
    """From a call in the body to where malt looks for them. It knows only its own function."""
    for place, statement in enumerate(loop.body):
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("set_loop_options"):
            options = dict(zip(_LOOP_OPTIONS, call.args, strict=False))
            options |= {str(each.arg): each.value for each in call.keywords}
            loop.body[place] = ast.copy_location(ast.Pass(), statement)
            if options:
                anno.setanno(loop, anno.Basic.DIRECTIVES, {directives.set_loop_options: options})


class _Rewriter(api.PyToPy):  # type: ignore[misc]
    def get_extra_locals(self) -> dict[str, Any]:
        return {"ag__": importlib.import_module("feedline.tf.autograph.runtime")}

    def transform_ast(self, node: ast.AST, ctx: Any) -> Any:
        for each in ast.walk(node):
            if isinstance(each, ast.For | ast.While):
                _move_loop_options(each)
            elif isinstance(each, ast.Match | ast.NamedExpr):
                raise NotImplementedError("it has a `match` statement or a `:=`")
        return super().transform_ast(node, ctx)


_REWRITER = _Rewriter()


def _needs_no_conversion(function: types.FunctionType) -> bool:
    path = function.__code__.co_filename
    is_standard = path.startswith((sysconfig.get_path("stdlib"), "<frozen "))
    return (
        "__autograph_generated_file" in path
        or (is_standard and "-packages" not in path)
        or function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES
    )


def _as_it_is(function: Any, reason: Exception) -> Any:
    """Most functions that cannot be converted have no need to be. The others say why."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except OperatorNotAllowedInGraphError as error:
            cause = "its source code is not available" if _lacks_source(function) else reason
            raise OperatorNotAllowedInGraphError(
                f"{error}. AutoGraph cannot convert {function.__qualname__} ({cause}): define it "
                "in a file or a notebook in plainer Python, or use tf.cond and tf.while_loop"
            ) from error

    return call


def _lacks_source(function: Any) -> bool:
    try:
        return not inspect.getsource(function.__code__)
    except OSError:
        return True


def converted(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if isinstance(function, types.MethodType):
        return types.MethodType(converted(function.__func__), function.__self__)
    if not isinstance(function, types.FunctionType):
        call = inspect.getattr_static(type(function), "__call__", None)
        is_plain = isinstance(call, types.FunctionType) and not isinstance(function, type)
        return types.MethodType(converted(call), function) if is_plain else function
    if _needs_no_conversion(function):
        return function
    try:
        return _REWRITER.transform(function, converter.ProgramContext(_OPTIONS))[0]
    except Exception as reason:  # malt has many ways to fail on syntax that it does not know.
        return _as_it_is(function, reason)
