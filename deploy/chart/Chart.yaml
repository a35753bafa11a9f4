apiVersion: v2
name: dibs
description: A batch scheduler that gives every job all its pods or none, in order, within quotas.
version: 0.1.0
appVersion: 0.1.0
