apiVersion: v2
name: dibs
description: A batch scheduler that gives every job all its pods or none, in order, within quotas.
version: 0.2.0
appVersion: 0.2.0
