//! GitHub's API: the client, the channel, the tools and checkouts.
