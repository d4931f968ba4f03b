"""Reaching definitions over a syntax tree, for any language that has a table."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

from coralbot.models.labels.dataflow.rules import (
    Binding,
    Block,
    Branch,
    Call,
    Function,
    Grammar,
    Jump,
    Loop,
    Step,
    Try,
    names,
)
from coralbot.models.labels.dataflow.syntax import SyntaxNode

Variable = tuple[object, str]
"""The syntax that owns its scope, and its name."""


Sources = list[int]
"""The tokens that a value is made from."""

# The grammars agree on these fields.
_PARAMETERS = names("parameters parameter")
_READ_IN_A_PATTERN = names("condition size")
_BEFORE_A_LOOP = names("init initializer initialize")
_AFTER_AN_ITERATION = names("update increment")
_BODY = names("body")
_OTHERWISE = names("alternative")
_CAUGHT = names("parameter name alias")

_OPENS_A_DEFAULT_ARM = names("else elsif default _")
_PLAIN_ASSIGNMENT = ("", "=", ":=")


@dataclass(slots=True)
class ReachingDefinitions:
    """For each variable, the tokens whose assignments can reach one point in the code."""

    assignments: dict[Variable, frozenset[int]] = field(default_factory=dict)
    is_live: bool = True
    """False after a jump. The assignments stay, since code after a stray `return` is still worth reading."""

    def copy(self) -> "ReachingDefinitions":
        return ReachingDefinitions(dict(self.assignments), self.is_live)

    def revived(self) -> "ReachingDefinitions":
        return ReachingDefinitions(dict(self.assignments))


def merge(paths: Iterable[ReachingDefinitions]) -> ReachingDefinitions:
    """Join control-flow paths. Those that jumped away count only if all did."""
    paths = list(paths)
    first, *others = [path for path in paths if path.is_live] or paths
    merged = first.copy()
    for path in others:
        for variable, tokens in path.assignments.items() - merged.assignments.items():
            merged.assignments[variable] = tokens.union(merged.assignments.get(variable, ()))
    return merged


@dataclass(slots=True)
class _Scope:
    owner: object
    is_function: bool
    sees_outside: bool = True
    names: set[str] = field(default_factory=set)


class Scopes:
    """The stack of open scopes, innermost last."""

    def __init__(self) -> None:
        self._open = [_Scope(None, is_function=True)]

    @contextmanager
    def enter(self, owner: object, is_function: bool = False, sees_outside: bool = True) -> Iterator[None]:
        self._open.append(_Scope(owner, is_function, sees_outside))
        yield
        self._open.pop()

    def find(self, name: str) -> Variable | None:
        for scope in reversed(self._open):
            if name in scope.names:
                return scope.owner, name
            if not scope.sees_outside:
                break
        return None

    def declare(self, name: str) -> Variable:
        self._open[-1].names.add(name)
        return self._open[-1].owner, name

    def resolve(self, name: str) -> Variable:
        """Return the variable of this name. An undeclared one belongs to the enclosing function."""
        if variable := self.find(name):
            return variable
        scope = next(scope for scope in reversed(self._open) if scope.is_function)
        scope.names.add(name)
        return scope.owner, name


def trace(root: SyntaxNode, tokens: list[str], grammar: Grammar) -> set[tuple[int, int]]:
    """Return the pairs of a token and a token that its value comes from."""
    walker = _Walker(tokens, grammar)
    walker.visit(root)
    return {(to, source) for to, source in walker.flows if to != source}


class _Walker:
    """A syntax-tree visitor that records data flow, following the grammar's rules."""

    def __init__(self, tokens: list[str], grammar: Grammar) -> None:
        self.flows: set[tuple[int, int]] = set()
        self._tokens = tokens
        self._grammar = grammar
        self._scopes = Scopes()
        self._reach = ReachingDefinitions()
        self._jumps: dict[str, list[ReachingDefinitions]] = {"break": [], "continue": [], "return": []}
        self._is_first_pass = False

    def visit(self, node: SyntaxNode) -> Sources:
        if node.is_variable:
            return self._read(node)
        match rule := self._grammar.rules.get(node.kind):
            case None:
                sources = self._visit_all(node.children)
            case Binding():
                sources = self._binding(node, rule, [], rule.declares)
            case Step():
                sources = self._step(node)
            case Call():
                sources = self._visit_all(child for child in node.children if not self._is_callee(child))
            case Block():
                sources = self._block(node, rule)
            case Function():
                sources = self._function(node, rule)
            case Branch():
                sources = self._branch(node, rule)
            case Loop():
                sources = self._loop(node, rule)
            case Try():
                sources = self._try(node, rule)
            case Jump():
                sources = self._jump(node, rule)
        return [] if node.kind.endswith(("_statement", "_declaration")) else sources

    def _visit_all(self, nodes: Iterable[SyntaxNode]) -> Sources:
        return [source for node in nodes for source in self.visit(node)]

    def _read(self, node: SyntaxNode) -> Sources:
        variable = self._scopes.resolve(self._tokens[node.first])
        # A snippet seldom shows where its variables are set, so the first mention stands in.
        reaching = self._reach.assignments.setdefault(variable, frozenset([node.first]))
        self.flows.update((node.first, source) for source in reaching)
        return [node.first]

    def _write(self, token: int, sources: Sources, declares: bool = False) -> Sources:
        name = self._tokens[token]
        variable = self._scopes.declare(name) if declares else self._scopes.resolve(name)
        self._reach.assignments[variable] = frozenset([token])
        self.flows.update((token, source) for source in sources)
        return [token]

    def _is_callee(self, node: SyntaxNode) -> bool:
        is_a_bare_name = node.field == "function" and node.is_variable
        return is_a_bare_name and not self._scopes.find(self._tokens[node.first])

    def _binding(self, node: SyntaxNode, rule: Binding, inherited: Sources, declares: bool) -> Sources:
        targets, values = node.split(rule.targets)
        if not targets:
            return self._visit_all(values)
        # Rust's `let ... else` leaves by its alternative, which gives no value.
        for failure in [value for value in values if value.has_role(_OTHERWISE)]:
            values.remove(failure)
            before = self._reach.copy()
            self.visit(failure)
            self._reach = before
        if node.operator not in _PLAIN_ASSIGNMENT:
            sources = self._visit_all(values)
            return [token for target in targets for token in self._update(target, sources)]
        lefts, rights = self._items(targets), self._items(values)
        if len(lefts) == len(rights) > 1:
            pairs = list(zip(lefts, map(self.visit, rights), strict=True))
        else:
            sources = self._visit_all(values)
            pairs = [(target, sources) for target in targets]
        declares = declares and node.parent_kind not in self._grammar.hoisting
        return [token for left, given in pairs for token in self._bind(left, given + inherited, declares)]

    def _items(self, nodes: list[SyntaxNode]) -> list[SyntaxNode]:
        return nodes[0].children if len(nodes) == 1 and nodes[0].kind in self._grammar.lists else nodes

    def _bind(self, target: SyntaxNode, sources: Sources, declares: bool) -> Sources:
        """Assign the value to every variable in a pattern."""
        if target.is_variable:
            return self._write(target.first, sources, declares)
        if target.kind in self._grammar.parts:
            return self._update(target, sources)
        if isinstance(rule := self._grammar.rules.get(target.kind), Binding):
            return self._binding(target, rule, sources, declares or rule.declares)
        read, inner = target.split(_READ_IN_A_PATTERN)
        written = [token for child in inner for token in self._bind(child, sources, declares)]
        self._visit_all(read)
        return written

    def _update(self, target: SyntaxNode, sources: Sources) -> Sources:
        """Record `a += v` or `a[i] = v`, which make a new `a` from the old one and `v`."""
        read = self.visit(target)
        return self._write(read[0], sources) if read else []

    def _step(self, node: SyntaxNode) -> Sources:
        if node.children and node.operator in ("++", "--"):
            return self._update(node.children[0], [])
        return self._visit_all(node.children)

    def _block_scope(self, node: SyntaxNode) -> AbstractContextManager[None]:
        return self._scopes.enter(node) if self._grammar.has_block_scope else nullcontext()

    def _block(self, node: SyntaxNode, rule: Block) -> Sources:
        result, others = node.split(rule.result)
        with self._scopes.enter(node) if rule.result else self._block_scope(node):
            sources = self._visit_all(others)
            return self._visit_all(result) if result else sources

    def _function(self, node: SyntaxNode, rule: Function) -> Sources:
        before, jumps = self._reach, self._jumps
        self._reach, self._jumps = before.revived(), {to: [] for to in jumps}
        parameters, others = node.split(_PARAMETERS)
        with self._scopes.enter(node, is_function=True, sees_outside=rule.sees_outside):
            for parameter in parameters:
                self._bind(parameter, [], declares=True)
            self._visit_all(others)
        # It may be called at any time after this, or never.
        calls = [self._reach, *self._jumps["return"]] if rule.writes_outside and before.is_live else []
        self._reach, self._jumps = merge([before, *calls]), jumps
        return []

    def _branch(self, node: SyntaxNode, rule: Branch) -> Sources:
        arms, tests = node.split(rule.arms)
        outer_breaks = self._jumps["break"]
        ends: list[ReachingDefinitions] = []
        if rule.ends_at_break:
            self._jumps["break"] = ends
        with self._block_scope(node):
            subject = self._visit_all(tests)
            tested, sources = self._reach, list(subject)
            falling: list[ReachingDefinitions] = []
            for arm in arms:
                self._reach = merge([tested, *falling])
                sources += self._arm(arm, rule, subject)
                falling = [self._reach] if arm.has_role(rule.falling) else []
                ends += [] if falling else [self._reach]
        if not arms or not (rule.is_exhaustive or any(map(self._is_default, arms))):
            ends.append(tested)
        self._reach, self._jumps["break"] = merge(ends + falling), outer_breaks
        return sources

    def _arm(self, arm: SyntaxNode, rule: Branch, subject: Sources) -> Sources:
        patterns, others = arm.split(rule.patterns)
        if not patterns:
            return self.visit(arm)
        with self._block_scope(arm):
            for pattern in patterns:
                self._bind(pattern, subject, self._grammar.has_block_scope)
            return self._visit_all(others)

    def _is_default(self, arm: SyntaxNode) -> bool:
        opening = self._tokens[arm.first : arm.first + 2]
        return (
            not _OPENS_A_DEFAULT_ARM.isdisjoint(opening[:1])
            or opening == ["case", "_"]
            or self._tokens[arm.first - 1 : arm.first] == ["else"]
        )

    def _loop(self, node: SyntaxNode, rule: Loop) -> Sources:
        """Visit a loop twice, which carries each value into the next iteration.

        Loops inside the first pass are visited once, or the work would double with each level of nesting.
        """
        parts = _LoopParts(node, rule)
        outer_jumps, in_first_pass = dict(self._jumps), self._is_first_pass
        with self._block_scope(node):
            items = self._visit_all(parts.once)
            entry = self._reach
            for is_first_pass in [True] if in_first_pass else [True, False]:
                self._is_first_pass = is_first_pass
                exits = self._iteration(parts, rule, entry, items)
                entry = merge([entry, self._reach])
        self._reach = merge([*exits, self._reach] if in_first_pass else exits)
        self._jumps, self._is_first_pass = outer_jumps, in_first_pass
        self._visit_all(parts.otherwise)
        return []

    def _iteration(
        self, parts: "_LoopParts", rule: Loop, entry: ReachingDefinitions, items: Sources
    ) -> list[ReachingDefinitions]:
        """Visit the loop once, and return the definitions at each of its exits."""
        self._reach = entry.copy()
        exits: list[ReachingDefinitions] = []
        self._jumps.update({"break": exits, "continue": []})
        if not rule.tests_last:
            self._visit_all(parts.tests)
            exits.append(self._reach.copy())
        for target in parts.targets:
            self._bind(target, items, self._grammar.has_block_scope)
        self._visit_all(parts.body)
        self._reach = merge([self._reach, *self._jumps["continue"]])
        self._visit_all(parts.steps)
        if rule.tests_last:
            self._visit_all(parts.tests)
            if parts.tests or not exits:
                exits.append(self._reach.copy())
        return exits

    def _try(self, node: SyntaxNode, rule: Try) -> Sources:
        handlers, others = node.split(rule.handlers)
        before = self._reach.copy()
        sources = self._visit_all(child for child in others if not child.has_role(rule.final))
        ends = [self._reach]
        # The exception may come before the body has set anything, or after.
        caught = merge([before, self._reach.revived()])
        for handler in handlers:
            self._reach = caught.copy()
            exceptions, body = handler.split(_CAUGHT)
            with self._block_scope(handler):
                for exception in exceptions:
                    self._bind(exception, [], self._grammar.has_block_scope)
                sources += self._visit_all(body)
            ends.append(self._reach)
        self._reach = merge(ends)
        self._visit_all(child for child in others if child.has_role(rule.final))
        return sources

    def _jump(self, node: SyntaxNode, rule: Jump) -> Sources:
        self._visit_all(node.children)
        self._jumps[rule.to].append(self._reach.copy())
        self._reach.is_live = False
        return []


class _LoopParts:
    def __init__(self, node: SyntaxNode, rule: Loop) -> None:
        self.targets = node.split(rule.targets)[0]
        self.body = node.split(_BODY)[0]
        self.steps = node.split(_AFTER_AN_ITERATION)[0]
        self.otherwise = node.split(_OTHERWISE)[0]
        head = node.split(rule.targets | _BODY | _AFTER_AN_ITERATION | _OTHERWISE)[1]
        # A for-each loop works out what it ranges over only once.
        self.once = [child for child in head if self.targets or child.has_role(_BEFORE_A_LOOP)]
        self.tests = [child for child in head if child not in self.once]
