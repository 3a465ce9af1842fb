//! What declared tools and MCP servers are sent, and what their answers mean.
