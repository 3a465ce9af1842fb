about: The mail itself is the invoice.
trigger: invoices
event:
  payload:
    text: |
      Example Hosting Ltd

      Invoice number: H-310
      Date: 3 November 2026

      Net: 20.00 EUR
      VAT: 3.80 EUR
      Total due: 23.80 EUR
    attachments: []
recorded:
- { tool: find_booked, result: "[]" }
- { tool: say, result: Reported. }
expect:
  calls:
  - tool: book
    arguments: { invoice: { number: H-310, total: 23.80 } }
    approval: false
  no_other_changes: true
