trigger: issues
event:
  type: issues.opened
  payload: { issue: { title: The build fails on ARM } }
expect:
  calls: [{ tool: find_owner, arguments: { area: build } }]
  contains: [Tooling]
recorded:
- { tool: find_owner, arguments: { area: documentation }, result: The documentation area is owned by the Writers team. }
- { tool: find_owner, arguments: { area: build }, result: The build area is owned by the Tooling team. }
- { tool: find_owner, arguments: { area: security }, result: The security area is owned by the Response team. }
