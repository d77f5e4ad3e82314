"""The interface of an update stage."""

from abc import ABC, abstractmethod

from airfed.common.arrays import Real
from airfed.common.parts import Part
from airfed.common.scenario import Scenario


class Stage(Part, ABC):
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    @abstractmethod
    def apply(self, update: Real) -> Real:
        """The update that goes on, which has the same length."""
