id: greeting
targets:
  - ref: prompt:greeting@draft
    model: small
    prompt: Greet the customer by name.
cases:
  - {id: by-name, input: "Hello, I am Ada.", rules: [{contains: Ada}]}
