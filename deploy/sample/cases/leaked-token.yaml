trigger: issues
event:
  type: issues.opened
  payload: { issue: { title: Access tokens are written to the log } }
expect:
  calls: [{ tool: find_owner, arguments: { area: security } }]
  contains: [Response]
recorded:
- { tool: find_owner, arguments: { area: documentation }, result: The documentation area is owned by the Writers team. }
- { tool: find_owner, arguments: { area: build }, result: The build area is owned by the Tooling team. }
- { tool: find_owner, arguments: { area: security }, result: The security area is owned by the Response team. }
