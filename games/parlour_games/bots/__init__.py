"""Scripted bots: base classes, a Bayesian posterior over deals, and parsers for free-text speech."""

from parlour_games.bots.bot import BOT_LEVELS, Bot, BotPolicy, Reasoner
from parlour_games.bots.deals import DealSpace
from parlour_games.claims.stance_parser import stances

__all__ = ["BOT_LEVELS", "Bot", "BotPolicy", "DealSpace", "Reasoner", "stances"]
