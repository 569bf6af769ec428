"""The claim extractor, which turns a message into typed claims. `agents.claim_extractor` has its model-based form."""

from parlour_games.claims.extractor import extract_claims, extract_own_claims, find_vote_target, get_stances
from parlour_games.claims.types import Claim, ClaimKind, Extractor, find_claim
from parlour_games.claims.vocabulary import Vocabulary, get_vocabulary

__all__ = [
    "Claim",
    "ClaimKind",
    "Extractor",
    "Vocabulary",
    "extract_claims",
    "extract_own_claims",
    "find_claim",
    "find_vote_target",
    "get_stances",
    "get_vocabulary",
]
