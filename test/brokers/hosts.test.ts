import { expect, test } from 'vitest'
import { mayDial } from '../../src/brokers/hosts.js'

test.each([
  ['b.db.example.com', 'a.db.example.com', true],
  ['B.DB.Example.com.', 'a.db.example.com', true],
  ['a.example.com', 'example.com', true],
  ['10.0.0.1', '10.0.0.1', true],
  ['127.0.0.1', 'localhost', true],
  ['listed.test', 'a.example.com', true],
  ['10.0.0.9', '10.0.0.1', true],
  ['b.example.com', 'a.db.example.com', false],
  ['b.other.example.com', 'a.db.example.com', false],
  ['b.notdb.example.com', 'a.db.example.com', false],
  ['b.notexample.com', 'a.example.com', false],
  ['other.com', 'example.com', false],
  ['other', 'redis', false],
  ['10.0.0.2', '10.0.0.1', false],
  ['20.0.0.1', '10.0.0.1', false],
  ['10.0.0.2', 'a.example.com', false],
])('a server may send us to %s from %s: %s', (named, configured, expected) => {
  expect(mayDial(named, [configured], ['listed.test', '10.0.0.9'])).toBe(expected)
})
