"""Remembering chats with no reviewer on duty: what is found, what attacks achieve, and the cost."""
