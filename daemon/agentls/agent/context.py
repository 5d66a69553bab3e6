"""Everything that a step is run with, sampled once."""

from collections.abc import Mapping
from dataclasses import dataclass

from agentls.agent.prompt.history import History
from agentls.config.agents import agent_prompt
from agentls.config.settings import AgentSettings
from agentls.providers.catalogue import Model
from agentls.providers.types import Preamble
from agentls.tools.base import Scope, Tool
from agentls_protocol.sessions import Session


@dataclass(frozen=True, slots=True)
class StepContext:
    session: Session
    root: Session
    agent: AgentSettings
    model: Model
    scope: Scope
    """The part of it that tools see."""
    history: History
    tools: Mapping[str, Tool]

    @property
    def over_cost_limit(self) -> bool:
        limit = self.scope.settings.limits.cost
        return limit is not None and (self.root.cost or 0) >= limit

    def preamble(self) -> Preamble:
        system = f"{agent_prompt(self.session.agent, self.agent, self.model.family)}\n\n{self.history.block}"
        return Preamble(system, tuple(tool.spec for tool in self.tools.values()), cache_key=self.session.id)
