about: An invoice above the threshold needs approval.
trigger: invoices
event:
  payload:
    text: |
      Our invoice is attached.
    attachments: [{ name: B-9.txt }]
files:
- name: B-9.txt
  text: |
    Example Builders Ltd

    Invoice number: B-9
    Date: 3 November 2026

    Net: 10,000.00 EUR
    VAT: 1,900.00 EUR
    Total due: 11,900.00 EUR
recorded:
- { tool: find_booked, result: "[]" }
- { tool: say, result: Reported. }
expect:
  calls:
  - tool: book
    arguments: { invoice: { number: B-9, total: 11900 } }
    approval: true
  no_other_changes: true
