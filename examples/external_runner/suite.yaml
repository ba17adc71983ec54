id: phone
target: external:phone@1
cases:
  - {id: hours, input: "When do you open?", rules: [{contains: noon}]}
  - {id: complaint, input: I want to complain., rules: [{contains: put you through}]}
