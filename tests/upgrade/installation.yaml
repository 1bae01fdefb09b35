people:
  - {id: owner, roles: [admin], groups: [owners]}
  - {id: ann, name: Änn, groups: [support], daily: {calls: 1000}}
  - {id: bob, roles: [auditor], enabled: false}
upstreams:
  - name: shop
    command: [shop-server]
    env: {SHOP_WORD: a-stored-secret}
    cwd: /
    tools:
      key: {tier: READ_ONLY}
      read: {tier: READ_ONLY, arguments: {path: path}, untrusted_output: true}
      send: {tier: EXTERNAL_COMMS}
      refund: {tier: INTERNAL_MODIFY, cost_argument: amount}
      rego: {tier: READ_ONLY}
      xacml: {tier: READ_ONLY}
agents:
  - name: clerk
    trust: PLATFORM_TRUSTED
    caps: {commercial: CONFIDENTIAL}
    budget: {spend: 100, calls_per_tool: {shop__key: 2}}
labels:
  - {prefix: "", hierarchy: commercial, level: INTERNAL}
  - {prefix: /srv/board, hierarchy: commercial, level: HIGHLY-CONFIDENTIAL}
policies:
  - name: in-cedar
    cedar: |
      permit (principal in Group::"owners", action, resource);
      forbid (principal, action, resource in Resource::"file:///srv/closed");
  - name: in-json
    json: '[{"effect": "permit", "groups": ["support"]}]'
  - name: in-rego
    rego: |
      package shop
      deny contains "Rego says no." if input.action.id == "shop__rego"
  - name: in-xacml
    xacml: |
      <Policy xmlns="urn:oasis:names:tc:xacml:3.0:core:schema:wd-17" PolicyId="p" Version="1.0"
          RuleCombiningAlgId="urn:oasis:names:tc:xacml:3.0:rule-combining-algorithm:deny-overrides">
        <Target><AnyOf><AllOf>
          <Match MatchId="urn:oasis:names:tc:xacml:1.0:function:string-equal">
            <AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">shop__xacml</AttributeValue>
            <AttributeDesignator Category="urn:oasis:names:tc:xacml:3.0:attribute-category:action"
                AttributeId="urn:oasis:names:tc:xacml:1.0:action:action-id"
                DataType="http://www.w3.org/2001/XMLSchema#string" MustBePresent="true"/>
          </Match>
        </AllOf></AnyOf></Target>
        <Rule RuleId="no" Effect="Deny"/>
      </Policy>
settings: {hold_seconds: 0}
