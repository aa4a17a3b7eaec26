"""The left-hand side of an R formula, such as `log(price)`. It is evaluated with NumPy, never run as code."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from explainers.core.formatting import to_text
from explainers.models.families.r.rds_parser import RObject


def _compute_log(values: np.ndarray, base: float = np.e) -> np.ndarray:
    return np.log(values) / np.log(base)


# The lambdas reject a third argument, which a ufunc would use as its output array.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": _compute_log,
    "+": lambda left, right: np.add(left, right),
    "-": lambda left, right: np.subtract(left, right),
    "*": lambda left, right: np.multiply(left, right),
    "/": lambda left, right: np.divide(left, right),
    "^": lambda left, right: np.float_power(left, right),
}
UNARY_FUNCTIONS = {name: getattr(np, name) for name in ("log1p", "log2", "log10", "sqrt", "exp", "expm1", "abs")}
UNARY_FUNCTIONS |= {
    "as.integer": np.trunc,
    "round": np.round,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "qlogis": lambda values: np.log(values / (1 - values)),
}
IDENTITY_FUNCTIONS = ("(", "I", "as.numeric", "as.double", "as.vector")
SUBSET_OPERATORS = ("$", "[", "[[")
PYTHON_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.USub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}

Expression: TypeAlias = "ResponseTransform | str | float"  # A string is the name of a variable.


@dataclass(frozen=True)
class ResponseTransform:
    """The expression tree of a call to `function`. `str()` returns its R source."""

    function: str
    arguments: tuple[Expression, ...]

    def __str__(self) -> str:
        if not self._is_operator:
            return f"{self.function}({', '.join(map(to_text, self.arguments))})"
        operands = [self._format_operand(index) for index in range(len(self.arguments))]
        return self.function + operands[0] if len(operands) == 1 else f" {self.function} ".join(operands)

    @property
    def _is_operator(self) -> bool:
        return not self.function[0].isalpha()

    def _format_operand(self, index: int) -> str:
        operand = self.arguments[index]
        is_operation = isinstance(operand, ResponseTransform) and operand._is_operator
        return f"({operand})" if is_operation else to_text(operand)

    @property
    def variables(self) -> list[str]:
        names: list[str] = []
        for argument in self.arguments:
            if isinstance(argument, ResponseTransform):
                names += argument.variables
            elif isinstance(argument, str):
                names.append(argument)
        return list(dict.fromkeys(names))

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """Return the transformed values, or None if a function is unsupported or a variable is not in `columns`."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(_evaluate(self, columns), float)
        except (KeyError, TypeError, ValueError):
            return None
        return np.where(np.isfinite(values), values, np.nan)


def _evaluate(expression: Expression, columns: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(expression, ResponseTransform):
        return columns[expression] if isinstance(expression, str) else expression
    arguments = [_evaluate(argument, columns) for argument in expression.arguments]
    if expression.function in ("+", "-") and len(arguments) == 1:
        arguments.insert(0, 0)
    if expression.function in UNARY_FUNCTIONS:
        (values,) = arguments
        return UNARY_FUNCTIONS[expression.function](values)
    return FUNCTIONS[expression.function](*arguments)


def read_response_transform(fields: Mapping[str, RObject]) -> ResponseTransform | None:
    """Return the transformation of the response that a fitted model records in its `terms` or its `call`, if any."""
    arguments = fields["call"].split_call()[1] if "call" in fields else []
    candidates = [fields["terms"]] if "terms" in fields else [node for _, node in arguments]
    response = next(filter(None, map(_find_formula_response, candidates)), None)
    if response is None:  # In the x/y interface only arithmetic counts, since another call may just fetch a column.
        response = next((_read_expression(node) for tag, node in arguments if tag == "y"), None)
        if isinstance(response, ResponseTransform) and response.function not in FUNCTIONS | UNARY_FUNCTIONS:
            return None
    return response if isinstance(response, ResponseTransform) and response.variables else None


def _find_formula_response(node: RObject) -> "Expression | None":
    """Return the left-hand side of `node` if it is a formula, as a call or as a string; otherwise None."""
    function, arguments = node.split_call()
    if function == "~" and len(arguments) == 2:
        return _read_expression(arguments[0][1])
    if function in ("formula", "as.formula") and arguments:
        return _find_formula_response(arguments[0][1])
    source, tilde, _ = "".join(node.read_strings()[:1]).partition("~")
    with suppress(SyntaxError, KeyError, ValueError):
        return _convert_python_node(ast.parse(source.strip().replace("^", "**"), mode="eval").body) if tilde else None
    return None


def _read_expression(node: RObject) -> Expression:
    """Convert an R call, symbol or constant. A subset such as `data$price` becomes the variable "price"."""
    function, arguments = node.split_call()
    if not function:
        if node.type_name in ("REAL", "INT", "LGL") and len(node.parsed.value) == 1:
            return float(node.read_numbers()[0])
        return node.get_symbol_name() or "".join(node.read_strings()[:1])
    operands = tuple(_read_expression(argument) for _, argument in arguments)
    if function in SUBSET_OPERATORS:
        column_names = [name for _, argument in arguments[1:] for name in argument.read_strings()[:1]]
        return operands[1] if function == "$" else next(iter(column_names), operands[0])
    return _make_call(function, operands)


def _convert_python_node(node: ast.expr) -> Expression:
    """Convert a formula that was given as a string. R's arithmetic is also valid Python, apart from `^`."""
    if isinstance(node, ast.Call):
        operands = [*node.args, *(keyword.value for keyword in node.keywords)]
        return _make_call(ast.unparse(node.func), tuple(map(_convert_python_node, operands)))
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        return _make_call(PYTHON_OPERATORS[type(node.op)], tuple(map(_convert_python_node, operands)))
    return float(ast.unparse(node)) if isinstance(node, ast.Constant) else ast.unparse(node)


def _make_call(function: str, operands: tuple[Expression, ...]) -> Expression:
    """Return the expression for a call to `function`, or its only operand if it is one of `IDENTITY_FUNCTIONS`."""
    is_identity = function in IDENTITY_FUNCTIONS and len(operands) == 1
    return operands[0] if is_identity else ResponseTransform(function, operands)
