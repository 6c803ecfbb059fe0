"""Keeping what a load's requests got back."""

from ascend_cli.monitor.activity import Observer


class Replies(Observer):
    def __init__(self):
        self.all = []

    def reply(self, reply):
        self.all.append(reply)
