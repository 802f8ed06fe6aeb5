versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - add_component: {component: Mana, value: 5, with: [Player]}
refs:
  Inventory: ['.items[]']
