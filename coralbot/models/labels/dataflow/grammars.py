"""One table for each language. To add a language, depend on its tree-sitter wheel and list it here."""

from dataclasses import replace

from coralbot.models.labels.dataflow.rules import (
    Binding,
    Block,
    Branch,
    Call,
    Function,
    Grammar,
    Jump,
    Loop,
    Rule,
    Step,
    Try,
    names,
)


def _rules(table: dict[str, Rule]) -> dict[str, Rule]:
    """Return the common rules, overridden by the table. A key may name several kinds of node."""
    return {kind: rule for part in (_COMMON, table) for kinds, rule in part.items() for kind in names(kinds)}


def _declares(targets: str) -> Binding:
    return Binding(names(targets), declares=True)


def _switch(arms: str, falling: str = "") -> Branch:
    return Branch(names(arms), falling=names(falling), ends_at_break=True)


_ASSIGN = Binding(names("left"))
_IF = Branch(names("consequence alternative"))

_COMMON: dict[str, Rule] = {
    "assignment_expression augmented_assignment_expression": _ASSIGN,
    "update_expression": Step(),
    "call_expression": Call(),
    "block": Block(),
    "if_statement": _IF,
    "for_statement while_statement": Loop(),
    "do_statement": Loop(tests_last=True),
    "try_statement": Try(names("catch_clause except_clause"), names("finally_clause")),
    "break_statement": Jump("break"),
    "continue_statement": Jump("continue"),
    "return_statement throw_statement raise_statement": Jump("return"),
}

PYTHON = Grammar(
    module="tree_sitter_python",
    spellings=names("python python3 py py3 pyi pyw"),
    variables=names("identifier"),
    parts=names("attribute subscript"),
    lists=names("pattern_list tuple_pattern list_pattern expression_list tuple list"),
    ignored=names(
        "attribute.attribute keyword_argument.name class_pattern.dotted_name keyword_pattern.identifier "
        "import_statement import_from_statement function_definition.name class_definition.name"
    ),
    spliced=names("match_statement.body except_clause.value"),
    has_block_scope=False,
    rules=_rules(
        {
            "assignment augmented_assignment": _ASSIGN,
            "named_expression": Binding(names("name")),
            "as_pattern": Binding(names("alias")),
            "default_parameter typed_default_parameter": _declares("name"),
            "for_in_clause": _declares("left"),
            "call": Call(),
            "function_definition lambda class_definition": Function(writes_outside=False),
            "list_comprehension set_comprehension dictionary_comprehension generator_expression": Block(
                result=names("body")
            ),
            "for_statement": Loop(names("left")),
            "match_statement": Branch(names("case_clause"), patterns=names("case_pattern")),
        }
    ),
)

JAVA = Grammar(
    module="tree_sitter_java",
    spellings=names("java"),
    variables=names("identifier this"),
    parts=names("field_access array_access"),
    ignored=names(
        "field_access.field method_invocation.name method_declaration.name constructor_declaration.name "
        "class_declaration.name modifiers import_declaration package_declaration method_reference.after:::"
    ),
    spliced=names("switch_block"),
    rules=_rules(
        {
            "variable_declarator formal_parameter catch_formal_parameter resource": _declares("name"),
            "instanceof_expression": _declares("name"),
            "method_declaration constructor_declaration lambda_expression": Function(),
            "class_body": Block(),
            "enhanced_for_statement": Loop(names("name")),
            "switch_expression": _switch(
                "switch_block_statement_group switch_rule", "switch_block_statement_group"
            ),
            "try_with_resources_statement": _COMMON["try_statement"],
        }
    ),
)

JAVASCRIPT = Grammar(
    module="tree_sitter_javascript",
    spellings=names("javascript js jsx mjs cjs node"),
    variables=names("identifier this shorthand_property_identifier shorthand_property_identifier_pattern"),
    parts=names("member_expression subscript_expression"),
    lists=names("array_pattern array"),
    ignored=names(
        "import_statement function_declaration.name class_declaration.name new_expression.constructor "
        "jsx_opening_element.name jsx_self_closing_element.name jsx_closing_element"
    ),
    spliced=names("switch_body"),
    hoisting=names("variable_declaration"),
    rules=_rules(
        {
            "variable_declarator": _declares("name"),
            "assignment_pattern object_assignment_pattern": _ASSIGN,
            "required_parameter optional_parameter": _declares("pattern"),
            "function_declaration function_expression arrow_function method_definition": Function(),
            "generator_function_declaration generator_function": Function(),
            "statement_block": Block(),
            "for_in_statement": Loop(names("left")),
            "switch_statement": _switch("switch_case switch_default", "switch_case switch_default"),
        }
    ),
)
TYPESCRIPT = replace(
    JAVASCRIPT,
    module="tree_sitter_typescript",
    entry="language_typescript",
    spellings=names("typescript ts mts cts"),
)
TSX = replace(TYPESCRIPT, entry="language_tsx", spellings=names("tsx"))

GO = Grammar(
    module="tree_sitter_go",
    spellings=names("go golang"),
    variables=names("identifier"),
    parts=names("selector_expression index_expression unary_expression"),
    lists=names("expression_list"),
    ignored=names("function_declaration.name keyed_element.key"),
    spliced=names("for_clause range_clause"),
    rules=_rules(
        {
            "assignment_statement": _ASSIGN,
            "short_var_declaration receive_statement": _declares("left"),
            "var_spec const_spec parameter_declaration variadic_parameter_declaration": _declares("name"),
            "inc_statement dec_statement": Step(),
            "function_declaration method_declaration func_literal": Function(),
            "for_statement": Loop(names("left")),
            "expression_switch_statement type_switch_statement select_statement": _switch(
                "expression_case type_case communication_case default_case"
            ),
        }
    ),
)

C = Grammar(
    module="tree_sitter_c",
    spellings=names("c"),
    variables=names("identifier this"),
    parts=names("field_expression subscript_expression pointer_expression"),
    ignored=names(
        "function_declarator.declarator qualified_identifier template_function using_declaration "
        "preproc_def preproc_function_def preproc_ifdef.name"
    ),
    spliced=names("switch_statement.body"),
    rules=_rules(
        {
            "declaration init_declarator parameter_declaration": _declares("declarator"),
            "optional_parameter_declaration": _declares("declarator"),
            "function_definition lambda_expression": Function(),
            "compound_statement": Block(),
            "for_range_loop": Loop(names("declarator")),
            "switch_statement": _switch("case_statement", "case_statement"),
        }
    ),
)
# A header may be in either language, and this grammar reads both.
CPP = replace(C, module="tree_sitter_cpp", spellings=names("cpp c++ cc cxx h hh hpp hxx h++ cu"))

C_SHARP = Grammar(
    module="tree_sitter_c_sharp",
    spellings=names("csharp c# cs"),
    variables=names("identifier implicit_parameter this"),
    parts=names("member_access_expression element_access_expression"),
    lists=names("tuple_expression tuple_pattern parenthesized_variable_designation"),
    ignored=names(
        "member_access_expression.name member_binding_expression argument.name method_declaration.name "
        "local_function_statement.name constructor_declaration.name class_declaration.name base_list "
        "namespace_declaration.name generic_name attribute_list using_directive"
    ),
    spliced=names("switch_body declaration_expression.parenthesized_variable_designation"),
    rules=_rules(
        {
            "variable_declarator": _declares("name tuple_pattern"),
            "parameter catch_declaration declaration_expression": _declares("name"),
            "is_pattern_expression": _declares("declaration_pattern"),
            "prefix_unary_expression postfix_unary_expression": Step(),
            "invocation_expression": Call(),
            "method_declaration constructor_declaration local_function_statement": Function(),
            "lambda_expression accessor_declaration": Function(),
            "declaration_list": Block(),
            "foreach_statement": Loop(names("left")),
            "switch_statement": _switch("switch_section", "switch_section"),
        }
    ),
)

RUST = Grammar(
    module="tree_sitter_rust",
    spellings=names("rust rs"),
    variables=names("identifier self shorthand_field_identifier"),
    parts=names("field_expression index_expression unary_expression"),
    lists=names("tuple_pattern tuple_expression"),
    ignored=names(
        "function_item.name scoped_identifier macro_invocation.macro use_declaration attribute_item "
        "lifetime token_tree.after:."
    ),
    spliced=names("match_block"),
    rules=_rules(
        {
            "compound_assignment_expr": _ASSIGN,
            "let_declaration let_condition parameter": _declares("pattern"),
            "const_item static_item": _declares("name"),
            "function_item closure_expression": Function(),
            "if_expression": _IF,
            "match_expression": Branch(names("match_arm"), patterns=names("pattern"), is_exhaustive=True),
            "for_expression": Loop(names("pattern")),
            "while_expression": Loop(),
            "loop_expression": Loop(tests_last=True),
            "break_expression": Jump("break"),
            "continue_expression": Jump("continue"),
            "return_expression": Jump("return"),
        }
    ),
)

RUBY = Grammar(
    module="tree_sitter_ruby",
    spellings=names("ruby rb rake gemspec"),
    variables=names("identifier self instance_variable class_variable global_variable"),
    parts=names("call element_reference"),
    lists=names("left_assignment_list right_assignment_list array"),
    ignored=names("call.method method.name singleton_method.name"),
    has_block_scope=False,
    rules=_rules(
        {
            "assignment operator_assignment": _ASSIGN,
            "optional_parameter keyword_parameter": _declares("name"),
            "exception_variable": Binding(names("identifier")),
            "method singleton_method": Function(sees_outside=False),
            "block do_block lambda": Function(),
            "if unless elsif": _IF,
            "if_modifier unless_modifier": Branch(names("body")),
            "case": Branch(names("when else")),
            "case_match": Branch(names("in_clause else"), patterns=names("pattern"), is_exhaustive=True),
            "for": Loop(names("pattern")),
            "while until while_modifier until_modifier": Loop(),
            "begin body_statement": Try(names("rescue"), names("ensure")),
            "break": Jump("break"),
            "next": Jump("continue"),
            "return": Jump("return"),
        }
    ),
)

PHP = Grammar(
    module="tree_sitter_php",
    # The other entry takes code without an opening tag for HTML.
    entry="language_php_only",
    spellings=names("php"),
    variables=names("variable_name"),
    parts=names("member_access_expression subscript_expression"),
    lists=names("list_literal array_creation_expression"),
    spliced=names("switch_block"),
    has_block_scope=False,
    rules=_rules(
        {
            "reference_assignment_expression": _ASSIGN,
            "simple_parameter": _declares("name"),
            "function_definition method_declaration": Function(sees_outside=False),
            "anonymous_function arrow_function": Function(writes_outside=False),
            "if_statement": Branch(names("body alternative")),
            "foreach_statement": Loop(names("after:as")),
            "switch_statement": _switch(
                "case_statement default_statement", "case_statement default_statement"
            ),
            "throw_expression": Jump("return"),
        }
    ),
)

GRAMMARS = {
    spelling: grammar
    for grammar in (PYTHON, JAVA, JAVASCRIPT, TYPESCRIPT, TSX, GO, C, CPP, C_SHARP, RUST, RUBY, PHP)
    for spelling in grammar.spellings
}
