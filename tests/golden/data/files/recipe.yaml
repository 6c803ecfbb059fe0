version: 1
name: cured
description: 'Found by ascend bisect. Switched: aten::exponential_.'
families:
- 310P
releases: ==0.23.0
model: @ROOT@/model
graph_mode: none
fallbacks:
- aten::exponential_=host
