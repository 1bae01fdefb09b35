"""How long a call waits for its approval before it is answered with the link."""

import time

from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller

# For an approved call to end, and for the requests that its client then makes.
TOKEN_MARGIN_SECONDS = 15


def hold_seconds(gateway: Gateway, caller: Caller) -> float:
    config, state = gateway.rulebook.config, gateway.ledger.remembered(caller.session)
    agent = config.agents.get(caller.agent)
    hop = state.delegations.get(caller.delegation) if state else None
    own = agent.hold_seconds if agent else None
    limits = (
        config.settings.hold_seconds if own is None else own,
        hop.grant.hold_seconds if hop else None,
        # A client whose token ended during the hold would fail after its call ran, and repeat it.
        caller.token_expires and caller.token_expires - time.time() - TOKEN_MARGIN_SECONDS,
    )
    return min(limit for limit in limits if limit is not None)
