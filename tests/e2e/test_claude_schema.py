"""Holds stile's tables of keys to the settings schema that Claude Code's SDK publishes."""

import json
import re
from pathlib import Path

import pytest
from harness.claude import installed

ROOT = Path(__file__).parents[2]
TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|/\*.*?\*/|//[^\n]*|[\w$]+|\.\.\.|\S""",
                   re.S)

# What stile leaves to Claude Code. A new key in one of these places needs a decision.
OTHER_PERMISSIONS = {
    "defaultMode", "disableBypassPermissionsMode", "disableAutoMode", "denyInsteadOfPrompting",
    "webFetchAllowRulesSkipAsk", "blockWritesOutsideWorkingDirectories", "blockReadsExemptPaths",
    "workingDirectoriesAsGiven", "workingDirectoriesExclude"}
OTHER_LOCKS = {"allowManagedMcpServersOnly"}
UNPUBLISHED = {("sandbox", "enabledPlatforms")}

# Strings that must have a certain form, by the name of their key.
STRINGS = {"name": "TOKEN", "extract": "(.)", "caCertPath": "ca.pem", "caKeyPath": "ca.key",
           "extraCaCertPaths": "settings.json", "excludedCommands": "a *"}


class Types:
    """Reads a TypeScript type into a list of its choices. A choice is a dictionary of such lists,
    a tuple that holds one for an array, or a word."""

    def __init__(self, text):
        self.tokens = (token[0] for token in TOKEN.finditer(text) if token[0][0] != "/")
        self.next = next(self.tokens)

    def pop(self):
        token, self.next = self.next, next(self.tokens)
        return token

    def take(self, token):
        return self.next == token and self.pop()

    def union(self):
        choices = self.single()
        while self.take("|") or self.take("&"):
            choices += self.single()
        return choices

    def items(self, end):
        choices = []
        while not self.take(end):
            self.take("...")
            choices.append(self.union())
            self.take(",")
        return choices

    def members(self):
        members = {}
        while not self.take("}"):
            name = self.pop()
            if name == "[":
                while self.pop() != "]":
                    name = "*"
            if not self.take("?") and name != "*":
                name += "!"
            assert self.pop() == ":", name
            members[name] = self.union()
            self.take(";")
        return members

    def single(self):
        token = self.pop()
        choices = ([self.members()] if token == "{" else self.items(")")[0] if token == "("
                   else [tuple(self.items("]")[:1])] if token == "[" else [token])
        if self.take("<"):
            self.items(">")
        while self.take("["):
            assert self.pop() == "]"
            choices = [(choices,)]
        return choices


@pytest.fixture(scope="module")
def schema():
    text = installed("@anthropic-ai/claude-agent-sdk/sdk.d.ts").read_text()
    [settings] = Types(text.split("interface Settings ", 1)[1]).union()
    return settings


def samples(choices, name):
    """Values that together use every key and every choice of a type."""
    for choice in choices:
        if isinstance(choice, dict):
            needed = {key[:-1]: next(samples(inner, key[:-1]))
                      for key, inner in choice.items() if key.endswith("!")}
            for key, inner in choice.items():
                key = key.rstrip("!")
                pair = {"caCertPath": "ca.pem", "caKeyPath": "ca.key"} if key[:2] == "ca" else {}
                yield from ({**needed, **pair, key: value} for value in samples(inner, key))
        elif isinstance(choice, tuple):
            yield from ([value] for inner in choice for value in samples(inner, name))
        elif choice[0] in "'\"":
            yield choice[1:-1]
        else:
            yield from {"boolean": [True, False], "number": [8080],
                        "string": [STRINGS.get(name, "a.test")]}.get(choice, [])


def load(box, settings):
    box.write("~/.claude/settings.json", json.dumps(settings))
    return box.stile("policy", "--claude", "--json", env={"TOKEN": "made-up"})


def table():
    text = (ROOT / "policy/claude/keys.c").read_text()
    return set(re.findall(r'^ +\{"([\w.]*)", "(\w+)", ', text, re.M))


def keys_of(choices):
    found = {}
    for choice in choices:
        if isinstance(choice, dict):
            found.update({key.rstrip("!"): inner for key, inner in choice.items() if key != "*"})
        elif isinstance(choice, tuple):
            found.update(keys_of(choice[0]))
    return found


@pytest.mark.timeout(300)
@pytest.mark.parametrize("section", ["sandbox", "permissions"])
def test_every_published_value_is_known_and_stops_nothing(box, schema, section):
    values = list(samples(schema[section], section))
    assert len(values) > 15
    for value in values:
        result = load(box, {section: value})
        assert not re.search("unknown key|misplaced|left out", result.stdout + result.stderr), value


def test_no_other_published_key_is_taken_for_a_slip(box, schema):
    assert len(schema) > 100
    others = {key: next(samples(inner, key), 1) for key, inner in keys_of([schema]).items()
              if ("", key) not in table()}
    result = load(box, others)
    assert (result.stderr, json.loads(result.stdout)["warnings"]) == ("", [])


def test_every_row_of_the_table_is_published(schema):
    def is_published(parent, name):
        keys = keys_of([schema])
        for step in filter(None, parent.split(".")):
            keys = keys_of(keys[step])
        return name in keys

    assert len(table()) > 30
    assert {row for row in table() if not is_published(*row)} == UNPUBLISHED


def test_every_permission_lock_and_command_has_been_decided_on(schema):
    known = {name for _, name in table()}
    assert keys_of(schema["permissions"]).keys() - known == OTHER_PERMISSIONS
    locks = {key for key in schema if re.fullmatch("allowManaged.*Only", key)}
    assert locks - known == OTHER_LOCKS | {"allowManagedHooksOnly"}
    text = (ROOT / "policy/claude/hooks.c").read_text()
    singles = re.search(r"singles\[\] = \{(.*?)\}", text, re.S)
    assert set(re.findall(r"\w+", singles[1])) == {
        key for key, inner in schema.items() if keys_of(inner).get("type") == ["'command'"]}
