"""Who holds what on one node, and each zone's figures."""

from nrt_operator.core.accounting.figures import Account, ByNode, Figures, Zone, account

__all__ = ["Account", "ByNode", "Figures", "Zone", "account"]
