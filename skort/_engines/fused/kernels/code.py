"""Writing a function of LLVM IR with Python's operators and `with` blocks.

The text is already in SSA form and has explicit vectors, so it needs no optimisation
pass. llvmlite's own builder would take as long to write it as LLVM takes to compile it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

import numpy as np

BOOL, INT, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
POINTER = np.dtype(object)


@cache
def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    names = {"f4": "float", "f8": "double", "b1": "i1", "O8": "ptr"}
    name = names.get(f"{dtype.kind}{dtype.itemsize}", f"i{8 * dtype.itemsize}")
    return name if lanes == 1 else f"<{lanes} x {name}>"


def _operator(on_integers: str, on_floats: str = "", reflected: bool = False) -> Any:
    def method(self: Term, other: Term | float) -> Term:
        a, b = alike(other, self) if reflected else alike(self, other)
        instruction = on_floats if a.dtype.kind == "f" else on_integers
        dtype = BOOL if "cmp" in instruction else a.dtype
        return a.code.emit(f"{instruction} {a}, {b.name}", dtype, a.lanes)

    return method


class Term:
    """A number, or a vector of them, that the generated code computes."""

    def __init__(self, code: Code, name: str, dtype: np.dtype, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("This is known only at run time: use `Code.when` or `where`.")

    # With `contract`, a product and a sum become one instruction where there is one.
    __add__ = __radd__ = _operator("add", "fadd contract")
    __mul__ = __rmul__ = _operator("mul", "fmul contract")
    __sub__ = _operator("sub", "fsub contract")
    __rsub__ = _operator("sub", "fsub contract", reflected=True)
    __truediv__ = _operator("", "fdiv")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    __lt__ = _operator("icmp slt", "fcmp olt")
    __le__ = _operator("icmp sle", "fcmp ole")
    __gt__ = _operator("icmp sgt", "fcmp ogt")
    __ge__ = _operator("icmp sge", "fcmp oge")
    __eq__ = _operator("icmp eq", "fcmp oeq")
    __ne__ = _operator("icmp ne", "fcmp une")

    def __abs__(self) -> Term:
        return self.code.call("llvm.fabs", self)

    def __getitem__(self, lanes: int | Sequence[int]) -> Term:
        """Return one lane, or a vector of the chosen ones."""
        if not isinstance(lanes, int):
            return shuffle(self, self, lanes)
        if self.lanes == 1:
            return self
        return self.code.emit(f"extractelement {self}, i32 {lanes}", self.dtype)

    def astype(self, dtype: np.dtype) -> Term:
        if dtype == self.dtype:
            return self
        is_signed = self.dtype.kind == "i"
        if self.dtype.kind != "f" and dtype.kind != "f":
            return self._converted("sext" if is_signed else "zext", dtype)
        if self.dtype.kind != "f":
            return self._converted("sitofp" if is_signed else "uitofp", dtype)
        if dtype.kind != "f":  # NaN becomes some integer, and not undefined behaviour
            integer = self._converted("fptosi", dtype)
            return self.code.emit(f"freeze {integer}", dtype, self.lanes)
        return self._converted("fpext" if dtype == FLOAT64 else "fptrunc", dtype)

    def view(self, dtype: np.dtype) -> Term:
        """Return the same bits as another type."""
        return self._converted("bitcast", dtype)

    def broadcast(self, lanes: int) -> Term:
        if lanes == self.lanes:
            return self
        first = f"insertelement {type_name(self.dtype, lanes)} poison, {self}, i32 0"
        return self.code.emit(first, self.dtype, lanes)[[0] * lanes]

    def _converted(self, instruction: str, dtype: np.dtype) -> Term:
        text = f"{instruction} {self} to {type_name(dtype, self.lanes)}"
        return self.code.emit(text, dtype, self.lanes)


class Constant(Term):
    """One number in every lane. It stays a constant, which LLVM can then fold."""

    def __init__(self, code: Code, number: float, dtype: np.dtype, lanes: int) -> None:
        text = _literal(number, dtype)
        text = text if lanes == 1 else f"splat ({type_name(dtype)} {text})"
        super().__init__(code, text, dtype, lanes)
        self._number = number

    def astype(self, dtype: np.dtype) -> Term:
        return Constant(self.code, self._number, dtype, self.lanes)

    def broadcast(self, lanes: int) -> Term:
        return Constant(self.code, self._number, self.dtype, lanes)


#: A size or a place: an `int` if it is known when the code is written.
Index = Term | int


class Variable(Term):
    """A term that loops and branches may change. It stays in a register."""

    @property
    def value(self) -> Term:
        """What it is now, which no later `set` changes."""
        return Term(self.code, self.name, self.dtype, self.lanes)

    def set(self, value: Term) -> None:
        self.name = value.name

    def __iadd__(self, other: Term | float) -> Variable:  # type: ignore[misc]
        self.set(self + other)
        return self


def alike(a: Term | float, b: Term | float) -> tuple[Term, Term]:
    """Return both as terms of one type, with a single number in every lane."""
    if not isinstance(a, Term):
        assert isinstance(b, Term)
        return b.code.constant(a, b.dtype, b.lanes), b
    if not isinstance(b, Term):
        return a, a.code.constant(b, a.dtype, a.lanes)
    lanes = max(a.lanes, b.lanes)
    return a.broadcast(lanes), b.broadcast(lanes)


def where(condition: Term | bool, a: Term | float, b: Term | float) -> Any:
    if not isinstance(condition, Term):
        return a if condition else b
    a, b = alike(a, b)
    return a.code.emit(f"select {condition}, {a}, {b}", a.dtype, a.lanes)


def smaller(a: Index, b: Index) -> Index:
    return where(a < b, a, b)


def shuffle(a: Term, b: Term, lanes: Sequence[int]) -> Term:
    """Return the chosen lanes of `a` and `b`, which are numbered on from `a`'s."""
    chosen = a.code.constant(lanes, np.dtype(np.int32), len(lanes))
    return a.code.emit(f"shufflevector {a}, {b}, {chosen}", a.dtype, len(lanes))


class Code:
    """A function of a list of 64-bit arguments. It returns 0, or 1 after `require`."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._numbers = count()
        self._variables: list[Variable] = []
        self._begin("entry")

    def __str__(self) -> str:
        start = "define i32 @kernel(ptr %arguments) nounwind {"
        end = ["ret i32 0", "failure:", "ret i32 1", "}"]
        return "\n".join([*self._declarations, start, *self._lines, *end])

    def emit(self, instruction: str, dtype: np.dtype, lanes: int = 1) -> Term:
        result = Term(self, self._new_name(), dtype, lanes)
        self._lines.append(f"{result.name} = {instruction}")
        return result

    def execute(self, instruction: str) -> None:
        """Emit an instruction that has no result."""
        self._lines.append(instruction)

    def declare(self, result: str, function: str, arguments: Sequence[Term]) -> str:
        """Declare a function, and return the instruction that calls it."""
        types = ", ".join(x.type for x in arguments)
        self._declarations[f"declare {result} @{function}({types})"] = None
        return f"call {result} @{function}({', '.join(map(str, arguments))})"

    def call(self, function: str, *arguments: Term) -> Term:
        """Call a function whose result is like its last argument."""
        like = arguments[-1]
        if function.startswith("llvm."):
            function += f".{suffix(like)}"
        text = self.declare(like.type, function, arguments)
        return self.emit(text, like.dtype, like.lanes)

    def argument(self, number: int, dtype: np.dtype) -> Term:
        at = self.emit(f"getelementptr i64, ptr %arguments, i64 {number}", POINTER)
        return self.emit(f"load {type_name(dtype)}, {at}", dtype)

    def constant(self, value: Any, dtype: np.dtype = INT, lanes: int = 1) -> Term:
        """Return one number in every lane, or a sequence with one for each."""
        if isinstance(value, Sequence):
            entries = (f"{type_name(dtype)} {_literal(x, dtype)}" for x in value)
            return Term(self, f"<{', '.join(entries)}>", dtype, lanes)
        return Constant(self, value, dtype, lanes)

    def variable(self, first: Index) -> Variable:
        """Return a variable, which lasts to the end of the current block."""
        first = first if isinstance(first, Term) else self.constant(first)
        self._variables.append(Variable(self, first.name, first.dtype, first.lanes))
        return self._variables[-1]

    def require(self, condition: Term) -> None:
        """Return from the function, with a failure, unless the condition holds."""
        passed = self._new_label()
        self.execute(f"br {condition}, label %{passed}, label %failure")
        self._begin(passed)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """A block that only ends its variables, which later loops need not carry."""
        n_outside = len(self._variables)
        yield
        del self._variables[n_outside:]

    @contextmanager
    def when(self, condition: Term | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        before, inside, after = self._block, self._new_label(), self._new_label()
        names = [x.name for x in self._variables]
        self.execute(f"br {condition}, label %{inside}, label %{after}")
        self._begin(inside)
        with self.scope():
            yield
        last = self._block
        self.execute(f"br label %{after}")
        self._begin(after)
        for x, name in zip(self._variables, names):
            if x.name != name:
                phi = f"phi {x.type} [{name}, %{before}], [{x.name}, %{last}]"
                x.set(self.emit(phi, x.dtype, x.lanes))

    @contextmanager
    def repeat(self, condition: Callable[[], Term]) -> Iterator[None]:
        """A `while` loop."""
        with self.when(condition()):
            before, inside, after = self._block, self._new_label(), self._new_label()
            self.execute(f"br label %{inside}")
            self._begin(inside)
            start = len(self._lines)
            carried = [(x, x.name, self._new_name()) for x in self._variables]
            for x, _, name in carried:
                x.name = name
            yield
            self.execute(f"br {condition()}, label %{inside}, label %{after}")
            latest = self._block
            self._lines[start:start] = [
                f"{name} = phi {x.type} [{first}, %{before}], [{x.name}, %{latest}]"
                for x, first, name in carried
            ]
            for x, first, name in carried:
                x.name = first if x.name == name else x.name
            self._begin(after)

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Index]:
        """A `for` loop over a range."""
        if all(isinstance(x, int) for x in (start, stop, step)) and (
            start < stop <= start + step
        ):
            yield start
            return
        with self.scope():
            i = self.variable(start)
            with self.repeat(lambda: i < stop):
                yield i.value
                i += step

    def _begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def _new_name(self) -> str:
        return f"%t{next(self._numbers)}"

    def _new_label(self) -> str:
        return f"b{next(self._numbers)}"


def suffix(x: Term) -> str:
    """Return how the names of LLVM's intrinsics spell a type."""
    kind = "f" if x.dtype.kind == "f" else "i"
    return f"{f'v{x.lanes}' if x.lanes > 1 else ''}{kind}{8 * x.dtype.itemsize}"


def _literal(value: float, dtype: np.dtype) -> str:
    if dtype.kind != "f":
        return str(int(value))
    return f"0x{struct.pack('>d', dtype.type(value)).hex()}"
