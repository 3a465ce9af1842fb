about: Nothing needs converting.
trigger: revenue
expect:
  calls: [sum]
  never: [convert]
  matches: '3,?975'
recorded:
- { tool: sum, arguments: { amounts: [1250, 2725] }, result: "3975.00" }
event:
  payload:
    quarters:
    - { amount: 1250, currency: USD }
    - { amount: 2725, currency: USD }
