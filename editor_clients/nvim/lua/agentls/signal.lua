--- How the lower modules tell the upper ones that something happened.
local M = {}

local listeners = vim.defaulttable(function()
  return {}
end)

function M.on(name, listener)
  table.insert(listeners[name], listener)
end

function M.emit(name, ...)
  for _, listener in ipairs(listeners[name]) do
    listener(...)
  end
end

return M
