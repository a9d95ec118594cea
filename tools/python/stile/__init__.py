"""Throwaway sandboxes for untrusted jobs, on top of the stile command."""

from ._async import AsyncSandbox
from ._plain import Sandbox
from ._types import Limits, Output, Refusal, Result, SandboxError

__all__ = ["AsyncSandbox", "Limits", "Output", "Refusal", "Result", "Sandbox", "SandboxError"]
