# A Slack app for a trigger with `type = "slack"`. docs/chat.md says how to install it.
display_information:
  name: nightdesk
  description: Runs AI agents, and asks before they act
features:
  bot_user:
    display_name: nightdesk
    always_online: false
  # Without these, Slack lets nobody write to the bot directly.
  app_home:
    home_tab_enabled: false
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - groups:history
      - im:history
      - mpim:history
settings:
  socket_mode_enabled: true
  event_subscriptions:
    # The `message` events bring replies in a thread, which need no mention.
    bot_events:
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
  # For the Approve and Deny buttons.
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
